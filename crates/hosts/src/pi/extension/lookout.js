// Written by `lookout setup pi`, which replaces it; `lookout setup pi --remove` removes it.
// It tells lookout what pi does, and starts the turns that lookout asks for. It holds no goal rule.

/** @type {{program: string, args: string[], hint: string, report: {description: string, parameters: object}}} */
const SETTINGS = JSON.parse("{}");
const CUSTOM_TYPE = "lookout";
const ALIVE_EVERY_MS = 1000;
const SHOW_EVERY_MS = 1000;
/** As a plain terminal sends it, and as one with the Kitty keyboard protocol does. */
const ESCAPE_KEYS = ["\x1b", "\x1b[27u", "\x1b[27;1u", "\x1b[27;1:1u"];
const EARLIER_CONTINUATION = "[lookout] An earlier continuation stood here. The latest one replaces it.";

/**
 * @typedef {object} State
 * @property {number | null} settled_at How many of our lines the service had heard, if it had heard them all.
 * @property {string | null} status
 * @property {string | null} brief
 * @property {string | null} doing What a running goal is doing or waiting for.
 * @property {{id: string, text: string} | null} continuation
 * @property {boolean} takes_input
 * @property {boolean} interrupt
 * @property {string | null} say
 * @property {boolean} failed
 */

/** `/new` runs this file afresh, so the goal that it carries over is kept outside. */
const carried = /** @type {{lookoutSession?: string}} */ (globalThis);

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default function lookout(pi) {
  if (process.env.LOOKOUT_DISABLED === "1") return;
  const { spawn } = process.getBuiltinModule("node:child_process");
  const { performance } = process.getBuiltinModule("node:perf_hooks");
  const { createInterface } = process.getBuiltinModule("node:readline");

  /** @type {import("node:child_process").ChildProcess | undefined} */
  let helper;
  /** @type {State | undefined} */
  let state;
  /** @type {(() => void)[]} */
  const waiters = [];
  /** @type {{error?: string, reply?: string} | undefined} */
  let turn;
  /** @type {{status: number, retry_after?: string} | undefined} */
  let refusal;
  let session = "";
  let said = 0;
  let countedEntries = 0;
  let aliveAt = 0;
  let running = false;
  let leaving = false;
  /** The run is kept open until lookout says whether it goes on. */
  let holding = false;
  /** @type {{text: string, timer: ReturnType<typeof setInterval>} | undefined} */
  let shown;

  const isSettled = () => !helper || state?.settled_at === said;
  const isOpen = () => ["active", "waiting", "paused"].includes(state?.status ?? "");
  const isPrinting = (/** @type {{mode: string}} */ ctx) => ctx.mode === "print" || ctx.mode === "json";

  /** @param {object} line */
  function tell(line) {
    said += 1;
    helper?.stdin?.write(`${JSON.stringify(line)}\n`);
  }

  function changed() {
    for (const waiter of waiters.splice(0)) waiter();
  }

  /** @param {() => boolean} condition */
  async function until(condition) {
    while (helper && !leaving && !condition()) await new Promise((resolve) => waiters.push(() => resolve(null)));
  }

  /** @param {string} [message] */
  function beginTurn(message) {
    if (turn) return;
    turn = {};
    tell({ type: "turn_started", message });
  }

  /** @param {boolean} aborted */
  function endTurn(aborted) {
    if (turn && !leaving) tell({ type: "turn_ended", aborted, refusal, ...turn });
    [turn, refusal] = [undefined, undefined];
  }

  /** The message that starts the next turn, if lookout has one ready. */
  function takeContinuation() {
    const next = isSettled() && !turn && !leaving ? state?.continuation : null;
    if (!next) return null;
    beginTurn(next.id);
    return { customType: CUSTOM_TYPE, content: next.text, display: false };
  }

  function wake() {
    const message = running ? null : takeContinuation();
    if (message) pi.sendMessage(message, { triggerTurn: true });
  }

  /**
   * pi shows nothing between turns, so a long check would look like a hang.
   * @param {import("@earendil-works/pi-coding-agent").ExtensionContext} ctx
   */
  function showDoing(ctx) {
    const text = helper && !turn && ctx.hasUI ? state?.doing : null;
    if ((text ?? undefined) === shown?.text) return;
    if (shown) {
      clearInterval(shown.timer);
      ctx.ui.setWidget(CUSTOM_TYPE, undefined);
    }
    shown = undefined;
    if (!text) return;
    const since = performance.now();
    // The first line comes after a second, so a quick check does not flicker.
    const draw = () => ctx.ui.setWidget(CUSTOM_TYPE, [`lookout ${text} (${Math.round((performance.now() - since) / 1000)}s)`]);
    shown = { text, timer: setInterval(draw, SHOW_EVERY_MS).unref() };
  }

  /** pi tells no extension of an abort while the run is held, and would wait for the check. */
  function letGo() {
    holding = false;
    changed();
  }

  /**
   * A run in print mode stays open through a wait, because pi exits when it settles.
   * @param {{mode: string}} ctx
   */
  const staysOpen = (ctx) => state?.status === "active" || (state?.status === "waiting" && isPrinting(ctx));

  pi.on("session_start", (event, ctx) => {
    const entries = ctx.sessionManager.getEntries();
    countedEntries = entries.length;
    const earlier = entries.findLast((entry) => entry.type === "custom" && entry.customType === CUSTOM_TYPE);
    const inherited = event.reason === "new" ? carried.lookoutSession : undefined;
    if (inherited) pi.appendEntry(CUSTOM_TYPE, inherited);
    session = inherited ?? (earlier?.type === "custom" ? String(earlier.data) : ctx.sessionManager.getSessionId());
    process.env.LOOKOUT_AGENT = `pi:${session}`;

    const child = spawn(SETTINGS.program, [...SETTINGS.args, "pi", session], { cwd: ctx.cwd, stdio: ["pipe", "pipe", "ignore"] });
    const gone = () => {
      if (helper !== child) return;
      [helper, state] = [undefined, undefined];
      showDoing(ctx);
      changed();
    };
    [helper, state, said, leaving] = [child, undefined, 0, false];
    child.on("error", gone).on("exit", gone);
    child.stdin.on("error", gone);
    createInterface({ input: child.stdout }).on("line", (line) => {
      // After `/new`, any use of the old `pi` would crash it.
      if (helper !== child) return;
      const now = /** @type {State} */ (JSON.parse(line));
      state = now;
      if (now.say && ctx.hasUI) ctx.ui.notify(now.say, now.failed ? "error" : "info");
      else if (now.say) console.error(now.say);
      if (ctx.hasUI) ctx.ui.setStatus(CUSTOM_TYPE, isOpen() ? `goal: ${now.status}` : undefined);
      if (now.interrupt && turn) ctx.abort();
      wake();
      showDoing(ctx);
      changed();
    });
    if (ctx.hasUI) {
      // If that Escape only closed a menu, the run settles, and the next continuation starts another.
      ctx.ui.onTerminalInput((keys) => {
        if (ESCAPE_KEYS.includes(keys)) letGo();
        return undefined;
      });
    }
    // In print mode, a turn that starts before the user's prompt makes that prompt fail.
    if (!isPrinting(ctx)) tell({ type: "ready" });
  });

  pi.on("session_before_switch", () => {
    // The abort that follows is not a person's pause.
    leaving = true;
    changed();
  });

  pi.on("session_shutdown", (_event, ctx) => {
    carried.lookoutSession = isOpen() ? session : undefined;
    helper?.stdin?.end();
    helper = undefined;
    showDoing(ctx);
    changed();
  });

  pi.on("input", async () => {
    if (!holding) return undefined;
    // A prompt that is queued into a run which has been aborted would stay queued, so that run ends first.
    letGo();
    await until(() => !running || Boolean(turn));
    return undefined;
  });

  pi.on("agent_start", (_event, ctx) => {
    countEntries(ctx);
    [running, leaving] = [true, false];
    beginTurn();
    tell({ type: "ready" });
  });

  pi.on("tool_execution_start", (event) => tell({ type: "tool", name: event.toolName }));

  pi.on("after_provider_response", ({ status, headers }) => {
    refusal = status >= 400 ? { status, retry_after: headers["retry-after"] } : undefined;
  });

  function alive() {
    if (performance.now() - aliveAt < ALIVE_EVERY_MS) return;
    aliveAt = performance.now();
    tell({ type: "alive" });
  }

  pi.on("message_update", alive);
  pi.on("tool_execution_update", alive);
  pi.on("tool_execution_end", alive);

  /**
   * Other extensions write some of these, and may leave fields out.
   * @param {{input?: number, output?: number, cacheRead?: number, cacheWrite?: number, cost?: {total: number}}} usage
   */
  function used({ input = 0, output = 0, cacheRead = 0, cacheWrite = 0, cost }) {
    tell({ type: "usage", input: input + cacheWrite, cached: cacheRead, output, cost: cost?.total });
  }

  /**
   * Counts the usage that no message carries: that of summaries, and what extensions record. No event announces the latter.
   * @param {import("@earendil-works/pi-coding-agent").ExtensionContext} ctx
   */
  function countEntries(ctx) {
    const entries = ctx.sessionManager.getEntries();
    for (const entry of entries.slice(countedEntries)) {
      if ("usage" in entry && entry.usage) used(entry.usage);
    }
    countedEntries = entries.length;
  }

  pi.on("message_end", ({ message }, ctx) => {
    countEntries(ctx);
    // A tool's result carries the usage of the model calls that the tool made.
    if (message.role === "toolResult" && message.usage) used(message.usage);
    if (message.role !== "assistant") return;
    beginTurn();
    used(message.usage);
    const reply = message.content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
    turn = { reply, error: message.stopReason === "error" ? (message.errorMessage ?? "error") : undefined };
  });

  pi.on("session_compact", (_event, ctx) => countEntries(ctx));

  pi.on("agent_before_settle", async (event, ctx) => {
    countEntries(ctx);
    endTurn(false);
    if (!isOpen()) return undefined;
    holding = true;
    await until(() => !holding || (isSettled() && (Boolean(state?.continuation) || !staysOpen(ctx))));
    const message = holding ? takeContinuation() : null;
    holding = false;
    return message ? { entries: [...event.entries, { type: "custom_message", ...message }], continue: true } : undefined;
  });

  pi.on("agent_settled", async (event, ctx) => {
    countEntries(ctx);
    // An abort during a check has no turn to end, and is a pause all the same.
    if (event.aborted && state?.status === "active") beginTurn();
    endTurn(event.aborted);
    running = false;
    if (event.aborted && isOpen()) await until(isSettled);
    wake();
    changed();
  });

  pi.on("context", ({ messages }) => {
    const isOurs = (/** @type {(typeof messages)[number]} */ message) => message.role === "custom" && message.customType === CUSTOM_TYPE;
    const latest = messages.findLastIndex(isOurs);
    // A stub, and not a gap, so that the roles still alternate.
    const stubbed = messages.map((message, at) => (at < latest && isOurs(message) ? { ...message, content: EARLIER_CONTINUATION } : message));
    return { messages: /** @type {typeof messages} */ (stubbed) };
  });

  pi.on("context_with_system", async ({ messages: [system, ...rest] }) => {
    if (isOpen()) await until(isSettled);
    if (!state?.brief || system?.role !== "system") return undefined;
    return { messages: [{ ...system, sections: { ...system.sections, goal: state.brief } }, ...rest] };
  });

  pi.registerCommand("goal", {
    description: `Keep working until a goal is met: ${SETTINGS.hint}`,
    async handler(text, ctx) {
      // What was used before a goal is set is not that goal's.
      countEntries(ctx);
      tell({ type: "slash", text });
      await until(isSettled);
      if (!helper) ctx.ui.notify(`${SETTINGS.program} does not run; run \`lookout setup pi\` again`, "error");
      // pi exits when this returns in print mode, so the work that the command started must be over by then.
      if (isPrinting(ctx)) await until(() => !turn && !running && isSettled() && !(state?.takes_input && staysOpen(ctx)));
    },
  });

  pi.registerTool({
    name: "goal_report",
    label: "Goal report",
    description: SETTINGS.report.description,
    parameters: /** @type {any} */ (SETTINGS.report.parameters),
    async execute(_id, input, signal) {
      const { status, note } = /** @type {{status: string, note: string}} */ (input);
      const args = [...SETTINGS.args, "--as", `pi:${session}`, "report", "--", status, note];
      const { code, stdout, stderr } = await pi.exec(SETTINGS.program, args, { signal });
      if (code !== 0) throw new Error(stderr);
      return { content: [{ type: "text", text: stdout }], details: undefined };
    },
  });
}

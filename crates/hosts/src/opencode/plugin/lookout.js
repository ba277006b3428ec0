// Written by `lookout setup`, which replaces any edit. `lookout setup opencode --remove` removes it.
//
// It gives agents the goal tools, and asks lookout before a sub-agent stops. Every decision is lookout's.
// A hook that throws fails its turn, so whatever goes wrong here lets the agent carry on as if lookout were absent.

/** @type {{program: string, options: string[], host: string}} */
const LOOKOUT = { program: "lookout", options: [], host: "opencode" };

const MAX_OUTPUT_BYTES = 1024 * 1024;
const DEFINITIONS_WITHIN_MS = 10_000;
const TOOL_ANSWERS_WITHIN_MS = 150_000;
/** A hold lasts as long as its check or its pause. `lookout hook` bounds the wait for a service that is away. */
const UNTIL_RELEASED = 0;
const NAMING = "\nA sub-agent's name is the `description` that you give the `subagent` tool, to the letter.";

/**
 * Runs lookout, and gives its output.
 * @param {string[]} args
 * @param {unknown} input
 * @param {number} timeout
 * @returns {Promise<string>}
 */
function lookout(args, input, timeout) {
  return new Promise((resolve, reject) => {
    const { execFile } = process.getBuiltinModule("node:child_process");
    // The server's own folder may have been deleted.
    const options = { cwd: "/", maxBuffer: MAX_OUTPUT_BYTES, timeout };
    const child = execFile(LOOKOUT.program, [...LOOKOUT.options, ...args], options, (error, stdout, stderr) =>
      error ? reject(new Error(stderr.replace(/^error: /, "").trim() || error.message)) : resolve(stdout),
    );
    // A process that exits without reading is reported above.
    child.stdin?.on("error", () => {}).end(JSON.stringify(input));
  });
}

/** @param {unknown} error */
function explain(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {unknown} error */
function warn(error) {
  console.error(`lookout: ${explain(error)}`);
}

/**
 * @param {OpenCode.Context} ctx
 * @param {string} sessionID
 */
async function hold(ctx, sessionID) {
  const { parentID } = await ctx.session.get({ sessionID });
  // Nobody is told when a top-level session stops, so lookout can follow it instead.
  if (!parentID) return;
  const last = (await ctx.session.context({ sessionID })).findLast((row) => row.type === "assistant");
  const reply = last?.content?.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
  const args = ["hook", "--host", LOOKOUT.host, "--dialect", "opencode"];
  /** @type {{id?: string, text?: string}} */
  const { id, text } = JSON.parse(await lookout(args, { session: sessionID, lead: parentID, reply }, UNTIL_RELEASED));
  if (!id || !text) return;
  // An interrupt does not stop this code, and input that resumes would restart the session that a person stopped.
  await ctx.session.synthetic({ sessionID, id, text, description: "lookout: the goal is not met yet", resume: false });
}

/** @param {OpenCode.Context} ctx */
async function addTools(ctx) {
  /** @type {{name: string, description: string, input: object}[]} */
  const definitions = JSON.parse(await lookout(["tool"], null, DEFINITIONS_WITHIN_MS));
  await ctx.tool.transform((tools) => {
    for (const { name, description, input } of definitions) {
      tools.add({
        name,
        description: name === "goal" ? description + NAMING : description,
        input,
        options: { codemode: false },
        execute: (args, { sessionID }) =>
          lookout(["--as", `${LOOKOUT.host}:${sessionID}`, "tool", name], args, TOOL_ANSWERS_WITHIN_MS).then(
            (output) => ({ content: output.trimEnd() }),
            (error) => ({ content: `Refused: ${explain(error)}.` }),
          ),
      });
    }
  });
}

export default {
  id: "lookout",
  /** @param {OpenCode.Context} ctx */
  async setup(ctx) {
    try {
      await ctx.session.hook("experimental.idle", (idle) => hold(ctx, idle.sessionID).catch(warn));
    } catch (error) {
      warn(error);
    }
    await addTools(ctx).catch(warn);
  },
};

// As much of OpenCode 2.2.5's plugin interface as lookout.js uses. The end-to-end tests hold it to the real one.

declare namespace OpenCode {
  interface InSession {
    sessionID: string;
  }

  interface Row {
    type: string;
    content?: { type: string; text?: string }[];
  }

  interface Tool {
    name: string;
    description: string;
    input: object;
    options: { codemode: boolean };
    execute(input: unknown, call: InSession): Promise<{ content: string }>;
  }

  interface Context {
    session: {
      get(input: InSession): Promise<{ parentID?: string }>;
      context(input: InSession): Promise<Row[]>;
      synthetic(input: InSession & { id: string; text: string; description: string; resume: boolean }): Promise<unknown>;
      hook(name: "experimental.idle", run: (idle: InSession) => Promise<void>): Promise<unknown>;
    };
    tool: {
      transform(change: (tools: { add(tool: Tool): void }) => void): Promise<unknown>;
    };
  }
}

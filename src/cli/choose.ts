/** Names the command to run once the arguments are parsed. It resolves to the exit code. */
export type Choose = (command: () => Promise<number>) => void;

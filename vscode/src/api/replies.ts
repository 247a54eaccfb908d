/** What the native API answers, as far as the extension reads it. The source is src/corral/wire. */

export type State =
  | "held"
  | "pending"
  | "starting"
  | "running"
  | "suspended"
  | "debugging"
  | "stopping"
  | "succeeded"
  | "failed"
  | "stopped";

export const UNFINISHED: readonly State[] = [
  "held",
  "pending",
  "starting",
  "running",
  "suspended",
  "debugging",
  "stopping",
];

export interface Reason {
  code: string;
  brief: string;
  message: string;
}

export interface Diagnosis {
  message: string;
  advice: string;
  evidence: string | null;
}

export interface Job {
  id: number;
  ref: string;
  name: string;
  user: string;
  queue: string;
  state: State;
  gpus: number;
  task_count: number;
  exit_code: number | null;
  array_index: number | null;
  reason: Reason | null;
  diagnosis: Diagnosis | null;
  hold: { seconds_left: number } | null;
  array: {
    size: number;
    waiting: number;
    running: number;
    succeeded: number;
    failed: number;
    stopped: number;
    debugging: number;
  } | null;
}

export interface Task {
  role: string;
  index: number;
  state: string;
  node: string | null;
  ports: Record<string, number[]>;
}

export interface JobDetail extends Job {
  tasks: Task[];
}

export interface Submitted {
  jobs: Job[];
  warnings: string[];
  objects?: string[];
}

export interface Why {
  reason: Reason;
  starts_in_s: number | null;
  basis: string | null;
  suggestions: { message: string }[];
}

export interface Remark {
  line: number | null;
  message: string;
}

export interface Checked {
  errors: Remark[];
  warnings: Remark[];
  jobs: { name: string; queue: string; why: Why }[];
}

export interface Server {
  user: string;
  host: string;
  backend: "local" | "kubernetes";
}

export interface Token {
  token: string;
  user: string;
}

export interface Volume {
  name: string;
  access: "read" | "write";
  personal: boolean;
}

export interface Entry {
  path: string;
  name: string;
  kind: "file" | "folder" | "link" | "other";
  size: number;
  mode: number;
  modified_ns: number;
  version: string;
  /** Of a link. */
  target: string | null;
}

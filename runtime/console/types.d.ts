// The worker's replies, as far as the console reads them.

export type Session = { user: string | null; role: "admin" | "read-only" | "ci" };

export type Destination = { name: string; state: string; cause?: string; delivered?: number; refused?: number };

export type Task = {
  id: number;
  state: string;
  worker_id: string;
  trace?: string;
  waiting?: string;
  backlog?: string;
  warnings?: string[];
  records?: number;
  dead_letters?: number;
  retries?: number;
  lag_seconds?: number;
  snapshot?: { rows: number; estimated_rows: number | null };
  destinations?: Destination[];
};

export type Status = { name: string; type: string; connector: { state: string }; tasks: Task[] };

export type Backlog = { note?: string; bytes?: number; messages?: number; lag_seconds?: number };

export type Reader = { name: string; kind: "sink" | "group"; state: string; lag: number; through?: string };

export type Version = {
  version: number;
  state: string;
  topic: string | null;
  reads?: string;
  publisher?: string;
  error?: string;
  stalled?: boolean;
  deprecated?: boolean;
  backfill?: { rows: number; paused: boolean };
  size?: { records: number; bytes: number | null };
  readers?: Reader[];
};

export type NamedVersion = Version & { name: string; from: string };

export type Contract = { name: string; versions: Version[]; warning?: string };

export type Definition = { from: string; key: string[]; chains: { when?: string; steps?: object[] }[] };

export type Overview = {
  connectors: Record<string, { class: string; contracts: string[]; topics: string[] }>;
  versions: NamedVersion[];
  topics: Record<string, number>;
  groups: { name: string; members: number; lag: Record<string, number> }[];
  warning?: string;
};

export type Objection = { path?: string; part?: string; breaks?: string; cause: string };

export type Comparison = {
  verdict: string;
  reasons: Objection[];
  fields: { path: string; old: string | null; new: string | null }[];
};

export type Yield = {
  outcome: "record" | "filtered" | "misfit" | "unusable" | "passed";
  value?: string;
  cause?: string;
};

export type Previews = { sample?: string; versions: (Yield & { version: number; chains: Yield[] })[] };

export type CutOver = { replay: boolean; topic: string; lag: number; notes: string[] };

export type Contents = { key: string | null; value: string | null; headers: [string, string | null][]; cut: boolean };

export type Latest = {
  partitions: number;
  offsets: number;
  bytes: number | null;
  records: (Contents & { partition: number; offset: number; timestamp_ms: number })[];
};

export type LetterCount = { connector: string; topic: string; open: number; more: boolean };

export type Letter = Contents & {
  id: string;
  state: "waiting" | "unsure" | "sent" | "dismissed";
  timestamp_ms: number;
  topic: string | null;
  partition: number | null;
  offset: number | null;
  cause: string | null;
  contract: string | null;
  way?: "deliver" | "backfill";
  obstacle?: string;
};

export type Letters = { topic: string; letters: Letter[]; next: string | null };

export type Receipt = { outcome: "sent" | "dismissed" | "held" | "failed" | "unsure"; reason?: string };

export type Receipts = { letters: Record<string, Receipt>; notes: string[]; next: string | null };

export type Option = {
  definition: { name: string; type: string; required: boolean; default_value: string | null; documentation: string };
  value: { errors: string[]; recommended_values: string[] };
};

export type Validation = { error_count: number; configs: Option[] };

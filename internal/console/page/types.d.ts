// What the routes of package console give. A list that is empty may be null.

interface Box {
  id: string; name: string; state: "running" | "paused" | "ended"; project: string; command: string; isolation: string;
  started: string; ended?: string; cause?: string; status: number; pending?: string; applied?: boolean; earlier?: string[];
  revision?: string; metadata?: Record<string, string>; expires?: string; flags?: string[]; usage?: Usage;
}

interface Sample { t: number; cpu: number; memory: number; disk: number; sent: number; received: number }
interface Usage {
  limits: { milli_cpus?: number; memory?: number; disk?: number; bandwidth?: number; upload?: number };
  samples: Sample[] | null;
}

interface Control { name: string; grade: string; evidence?: string }
interface Detail {
  sandbox: Box;
  start?: { by?: string; workspace?: string; image?: string; commit?: string; policy?: string };
  controls?: { controls?: Control[] };
}

type Choice = "once" | "sandbox" | "always" | "no";
interface Waiting {
  id: string; box: string; sandbox: string; project: string; kind: "command" | "connection" | "request"; subject: string;
  command: string[]; program: string; parents: string[][]; folder: string; rule: string; reason: string; scope: string;
  choices: Choice[]; asked: string; deadline: string;
}
interface Person { name: string; tenant: boolean; approves: boolean }
interface Inbox { person: Person; now: string; requests: Waiting[] | null; silent: string[] | null }

interface Row {
  at: number; t: number; kind: string; verdict?: "allow" | "deny" | "fail"; what: string; why?: string;
  pid?: number; parent?: number; host?: string; port?: number; sent?: number; received?: number; fix?: string;
  /** The page's own: what a search looks in. */
  text?: string;
}
interface Stretch { rows: Row[]; next: number; more: boolean; skipped: number }

interface Noted { time: string; kind: string; name?: string; reason?: string; answer?: string; by?: string; note?: string; scope?: string; count?: number }
interface Account {
  user: string; isolation: string; workspace: string; image?: string; base_commit?: string; policy?: string; policy_sha256: string;
  controls?: Control[]; record: { lines: number; last_line_sha256: string }; lost: number; refusals: number; approved: number; declined: number;
  changes: number; limits?: Noted[]; flags?: Noted[]; approvals?: Noted[]; reviews?: Noted[];
}
interface Receipt { conclusion?: { verdict: string; facts: string[] }; account?: Account }

interface Changed { path: string; letter: "A" | "M" | "D"; size: number; held?: string; ignored?: boolean; link?: boolean; remark?: string }
interface Finding { kind: string; serious: boolean; path?: string; line?: number; in?: string; detail: string }
interface Changes {
  unknown?: string; reviewable: boolean; revision?: string; files: Changed[] | null; more: number; findings: Finding[] | null;
  work: string[] | null; work_held: boolean; notes: string[] | null; applied?: string;
}
interface Line { sign: "+" | "-" | " " | "~"; old?: number; new?: number; pieces: [string, string][] | null; skipped?: number; unended?: boolean }
interface Diff { unshown?: "large" | "binary"; lines: Line[]; added: number; removed: number; cut: boolean }
interface Outcome { done?: string; remarks: string[] | null; conflicts: Changed[] | null; unconfirmed: Changed[] | null }

type Child = Node | string | false | 0 | null | undefined | Child[];

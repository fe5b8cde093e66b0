/** What reading a script finds: the paths that it names, and what keeps it at home. */

/** What a command does with a path. `text` is a path inside other text, which may be none. */
export type Use = 'read' | 'text' | 'test' | 'write' | 'append' | 'make' | 'remove' | 'enter'

/** A line of the submitted script, and where that has led if it reads another file. */
export interface Place {
  line: number
  inner?: string
}

export interface Obstacle {
  place: Place
  reason: string
}

export interface Mention {
  /** Absolute, and it may have unknown parts. */
  path: string
  use: Use
  place: Place
  /** The folder that the script is in then. */
  cwd?: string
  /** It is under an `if`, `case`, `&&` or `||`. */
  isConditional?: boolean
}

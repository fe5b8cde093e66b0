/** A workload log, ready to replay. Times are the log's own seconds. */

export interface TraceJob {
  id: number
  /** A position in the list of sites, from 0. */
  home: number
  cpus: number
  submitSeconds: number
  /** Already cut to the limit. The scheduler never sees it. */
  runSeconds: number
  limitSeconds: number
  /** The log's numbers for the user and the program, or -1. */
  user: number
  program: number
}

/** Where and when each job ran, by its position in the trace. NaN for a job that never ran to its end. */
export interface Schedule {
  site: Int32Array
  startSeconds: Float64Array
}

/** One line of what `peerbatch doctor` prints. */
export interface Check {
  name: string
  status: 'ok' | 'warning' | 'failed'
  /** What was found, and the fix unless all is well. */
  message: string
}

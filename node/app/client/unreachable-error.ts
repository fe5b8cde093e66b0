/** No node answered. The message names the address and the fix. */
export class UnreachableError extends Error {
  override name = 'UnreachableError'
  /** Whether a connection was made, so that the node may have acted on the request. */
  readonly maybeDelivered: boolean

  constructor(message: string, { maybeDelivered = false, cause }: { maybeDelivered?: boolean; cause?: unknown } = {}) {
    super(message, { cause })
    this.maybeDelivered = maybeDelivered
  }
}

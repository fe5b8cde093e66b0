/** Why a file did not come from another site. */

/**
 * `unreachable`: the source cannot be reached or cannot answer just now. `no-space`: this site cannot store the file.
 * Both may pass. `unavailable` is final: the source refuses the file, lacks it, or has a damaged copy.
 */
export type TransferFailure = 'unreachable' | 'unavailable' | 'no-space'

export class TransferError extends Error {
  override name = 'TransferError'
  readonly kind: TransferFailure

  constructor(kind: TransferFailure, message: string, options?: ErrorOptions) {
    super(message, options)
    this.kind = kind
  }
}

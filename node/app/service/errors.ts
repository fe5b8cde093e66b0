/** Refusals that the service adds to InputError and ActionError. Each front end turns them into its own codes. */

/** There is no such job, task or user, or the caller may not know of it. */
export class NotFoundError extends Error {
  override name = 'NotFoundError'
}

/** The caller is known, but may not do this. */
export class ForbiddenError extends Error {
  override name = 'ForbiddenError'
}

/** A site's users. Their names mean something only at that site. */
import { z } from 'zod'

/** Whoever holds the token in the site's folder. */
export const OWNER = 'owner'

export const UserName = z
  .string()
  .regex(
    /^[A-Za-z0-9][A-Za-z0-9._@-]{0,62}$/,
    'a user name is up to 63 letters, digits, dots, dashes, underscores and @, and starts with a letter or digit',
  )

/** Never an option or a number, whichever program it is given to. */
export const UnixAccount = z
  .string()
  .regex(/^[A-Za-z_][A-Za-z0-9._@-]{0,62}$/, "expected a Unix account's name, as `id -un` prints it")

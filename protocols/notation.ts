/** Schemas for values that people type as text. */
import { z } from 'zod'
import { LIMITS } from './limits.ts'
import { NotationError, parseAge, parseDuration, parseSize } from './units.ts'

/** Text for a process's arguments or environment, which cannot hold NUL. */
export const PlainText = z.string().refine((text) => !text.includes('\0'), 'text cannot hold a NUL character')

/** Text that may have been written without quotes. */
export const Scalar = z
  .union([z.string(), z.number(), z.boolean()], { error: 'expected text or a number' })
  .transform(String)
  .pipe(PlainText)

/** A schema for the notation that `parse` reads. */
export function notation<T>(parse: (text: string) => T): z.ZodType<T, string | number | boolean> {
  return Scalar.transform((text, context) => {
    try {
      if (text.length > LIMITS.notationLength) {
        throw new NotationError(`is too long: the limit is ${LIMITS.notationLength} characters`)
      }
      return parse(text)
    } catch (error) {
      if (!(error instanceof NotationError)) throw error
      context.addIssue(error.message)
      return z.NEVER
    }
  })
}

export const DurationSeconds = notation(parseDuration).refine((seconds) => seconds > 0, 'expected a time above zero')
export const AgeSeconds = notation(parseAge).refine((seconds) => seconds > 0, 'expected a time above zero')
export const SizeBytes = notation(parseSize)
export const SizeMiB = SizeBytes.transform((bytes) => Math.ceil(bytes / 2 ** 20))

export const Argument = Scalar.pipe(z.string().max(LIMITS.argumentLength))
export const VariableName = z
  .string()
  .max(LIMITS.nameLength)
  .regex(/^[A-Za-z_][A-Za-z0-9_]*$/, 'a name is letters, digits and underscores, and does not start with a digit')

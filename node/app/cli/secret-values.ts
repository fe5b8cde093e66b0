/** Takes secrets from the shell that runs the command. No refusal repeats a value. */
import { LIMITS } from '../../../protocols/limits.ts'
import type { SecretValues } from '../../../protocols/secrets.ts'
import { InputError } from '../../base/errors.ts'

export function secretValues(names: string[]): SecretValues {
  const entries = names.map((name) => {
    if (!/^[A-Za-z_]\w*$/.test(name))
      throw new InputError(
        "--secret takes a variable's name, and not its value: export API_KEY, and give --secret API_KEY",
      )
    const value = Object.hasOwn(process.env, name) ? process.env[name] : undefined
    if (!value)
      throw new InputError(`the secret ${name} is ${value === '' ? 'empty' : 'not set'} in this shell: export it first`)
    if (value.length > LIMITS.secretLength)
      throw new InputError(`the secret ${name} is longer than ${LIMITS.secretLength} characters: use a shorter key`)
    return [name, value]
  })
  return Object.fromEntries(entries)
}

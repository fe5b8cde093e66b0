/** `peerbatch worker token`: prints a token, alone, on standard output. */
import { describeMultiaddr } from '../../../base/addresses.ts'
import { parseToken } from '../../../runners/remote/token.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { localTime, note, print, printJson } from '../output.ts'

export async function run(options: ClientOptions): Promise<void> {
  const { token, expiresAt } = await connect(options).call('worker.token', {})
  if (options.json) printJson({ token, expiresAt })
  else print(token)
  const hints = [
    `Send this privately: whoever holds it can join as a worker, once, until ${localTime(expiresAt)}.`,
    'The machine runs: peerbatch worker --join TOKEN',
    `It must reach this site's node at ${parseToken(token).addresses.map(describeMultiaddr).join(' or ')}.`,
  ]
  note(hints.join('\n'))
}

/** `peerbatch members`, `revoke`, `renew` and `leave`. */
import { counted } from '../../../../protocols/units.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { localTime, note, print, printJson, table } from '../output.ts'

export async function list(options: ClientOptions): Promise<void> {
  const { members } = await connect(options).call('member.list', {})
  if (options.json) return printJson({ members })
  if (members.length === 0) return note('this site has yet to be admitted: `peerbatch doctor` says why')
  const rows = members.map(({ name, admin, state, admittedBy, expiresAt }) => [
    name,
    admin ? 'admin' : 'site',
    state,
    admittedBy ?? '',
    expiresAt?.slice(0, 'YYYY-MM-DD'.length) ?? '',
  ])
  print(table([['SITE', 'ROLE', 'STATE', 'ADMITTED BY', 'EXPIRES'], ...rows]))
}

export async function revoke(name: string, options: ClientOptions): Promise<void> {
  const { admitted, told } = await connect(options).call('member.revoke', { name })
  if (options.json) printJson({ admitted, told })
  else print(`${name} is revoked.`)
  note(
    told > 0
      ? `Sent to ${counted(told, 'connected site')}. The rest hear of it from them, or when they next connect.`
      : 'No other site is connected: keep this node running until one is, so that the news spreads.',
  )
  if (admitted.length > 0) note(`The sites that it admitted stay, unless you revoke them too: ${admitted.join(', ')}.`)
}

export async function renew(name: string, options: ClientOptions): Promise<void> {
  const { expiresAt } = await connect(options).call('member.renew', { name })
  if (options.json) printJson({ expiresAt })
  else if (expiresAt) print(`The certificate of ${name} now lasts until ${localTime(expiresAt)}.`)
  else print(`${name} is an admin site, whose certificate does not expire.`)
}

export async function leave(options: ClientOptions & { force?: boolean }): Promise<void> {
  await connect(options).call('site.leave', { force: options.force })
  if (options.json) printJson({})
  else print('This site has left the federation. It keeps its jobs and results, and runs only its own tasks.')
}

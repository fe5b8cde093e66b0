/** The commands about the federation's other sites. */
import type { Command } from 'commander'
import { counted, formatBandwidth } from '../../../../protocols/units.ts'
import { isRelayed } from '../../../base/addresses.ts'
import { type ClientOptions, connect, noteSiteWarnings } from '../connect.ts'
import { seconds } from '../flag-values.ts'
import { localTime, note, print, printJson, table } from '../output.ts'
import { clientCommand } from './command.ts'

export function declareMembers(program: Command): void {
  clientCommand(
    program,
    'invite',
    'print a single-use invite for a new site',
    'hpc --dir lab',
    'hq --admin --expires 1h',
  )
    .argument('<name>', "the new site's name")
    .option('--admin', 'let the new site invite, renew and revoke sites too')
    .option('--expires <time>', 'how long the invite can be used (default: 7d)', seconds)
    .action(async (name, options) => (await import('../actions/invite.ts')).run(name, options))
  clientCommand(program, 'peers', 'list the other sites that this one knows').action(listPeers)
  clientCommand(program, 'members', "list the federation's sites, with their roles and standing").action(listMembers)
  clientCommand(program, 'revoke', 'put a site out of the federation for good, and recall its work', 'hpc --dir lab')
    .argument('<name>', "the site's name")
    .action(revoke)
  clientCommand(program, 'renew', 'let a site whose certificate has expired back in', 'hpc --dir lab')
    .argument('<name>', "the site's name")
    .action(renew)
  clientCommand(program, 'leave', "take this site out of the federation for good; guests' tasks end", '--dir hpc')
    .option('--force', 'leave even as the last admin site')
    .action(leave)
}

async function listPeers(options: ClientOptions): Promise<void> {
  const client = connect(options)
  const { peers } = await client.call('peer.list', {})
  if (options.json) return printJson({ peers })
  await noteSiteWarnings(client)
  if (peers.length === 0) return note('no other site is known yet: `peerbatch invite NAME` lets one join')
  const rows = peers.map(({ name, connected, via, addresses, roundTripMs, bytesPerSecondTo, bytesPerSecondFrom }) => [
    name,
    via ? `via ${via}` : connected ? 'yes' : 'no',
    addresses.filter((address) => !isRelayed(address)).join(' ') || 'none: it only dials out',
    typeof roundTripMs === 'number' ? `${roundTripMs} ms` : '-',
    ...[bytesPerSecondTo, bytesPerSecondFrom].map((speed) => (speed ? formatBandwidth(speed) : '-')),
  ])
  print(table([['SITE', 'CONNECTED', 'ADDRESSES', 'ROUND TRIP', 'SPEED TO', 'SPEED FROM'], ...rows]))
}

async function listMembers(options: ClientOptions): Promise<void> {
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

async function revoke(name: string, options: ClientOptions): Promise<void> {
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

async function renew(name: string, options: ClientOptions): Promise<void> {
  const { expiresAt } = await connect(options).call('member.renew', { name })
  if (options.json) printJson({ expiresAt })
  else if (expiresAt) print(`The certificate of ${name} now lasts until ${localTime(expiresAt)}.`)
  else print(`${name} is an admin site, whose certificate does not expire.`)
}

async function leave(options: ClientOptions & { force?: boolean }): Promise<void> {
  await connect(options).call('site.leave', { force: options.force })
  if (options.json) printJson({})
  else print('This site has left the federation. It keeps its jobs and results, and runs only its own tasks.')
}

/** `peerbatch peers` */
import { isRelayed } from '../../../base/addresses.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { note, print, printJson, table } from '../output.ts'
import { noteSiteWarnings } from '../site-warnings.ts'

export async function run(options: ClientOptions): Promise<void> {
  const client = connect(options)
  const { peers } = await client.call('peer.list', {})
  if (options.json) return printJson({ peers })
  await noteSiteWarnings(client)
  if (peers.length === 0) return note('no other site is known yet: `peerbatch invite NAME` lets one join')
  const rows = peers.map(({ name, connected, via, addresses }) => [
    name,
    via ? `via ${via}` : connected ? 'yes' : 'no',
    addresses.filter((address) => !isRelayed(address)).join(' ') || 'none: it only dials out',
  ])
  print(table([['SITE', 'CONNECTED', 'ADDRESSES'], ...rows]))
}

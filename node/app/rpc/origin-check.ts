/** Checks the Host and Origin headers, against cross-site requests from a browser and against DNS rebinding. */
import type { IncomingHttpHeaders } from 'node:http'
import { isIP } from 'node:net'
import { shorten } from '../../documents/issues.ts'

const SHOWN_LENGTH = 100

/** Why the request is refused, if it is. Ports do not count, as a tunnel changes them. */
export function originRefusal(
  { host = '', origin }: IncomingHttpHeaders,
  isOwnName: (name: string) => boolean,
): string | undefined {
  const [, ipv6, other] = /^(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d+)?$/.exec(host.toLowerCase()) ?? []
  const name = ipv6 ?? other
  if (name === undefined || !(isIP(name) || name === 'localhost' || isOwnName(name))) {
    return `this node is not known as "${shorten(host, SHOWN_LENGTH)}": use its address, or add the name to rpc.hosts in site.yaml`
  }
  if (origin === undefined || origin.toLowerCase().replace(/^https?:\/\//, '') === host.toLowerCase()) return undefined
  return `a page from ${shorten(origin, SHOWN_LENGTH)} may not call this node: only the node's own pages may`
}

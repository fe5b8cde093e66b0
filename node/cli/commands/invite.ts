/** `peerbatch invite`: prints an invite, alone, on standard output. Given a site's folder, it needs no running node. */
import { describeMultiaddr } from '../../overlay/addresses.ts'
import { checkSiteName, inviteFromFolder, readInvite } from '../../trust/invites.ts'
import { connect, type NodeOptions } from '../connect.ts'
import { localTime, note, print, printJson } from '../output.ts'

const LOOPBACK = /^(127\.[\d.]+|\[::1\]|localhost):\d+$/

interface InviteOptions extends NodeOptions {
  admin?: boolean
  expires?: number
  json?: boolean
}

export async function run(name: string, options: InviteOptions): Promise<void> {
  checkSiteName(name)
  const dir = folderOf(options)
  const terms = { admin: options.admin, expiresInSeconds: options.expires }
  const { invite, expiresAt } = await (dir
    ? inviteFromFolder(dir, name, terms)
    : connect(options).call('member.invite', { name, ...terms }))
  if (options.json) printJson({ invite, expiresAt })
  else print(invite)

  const addresses = (await readInvite(invite)).grant.addresses.map(describeMultiaddr)
  const hints = [
    `Send this privately: whoever holds it can join as ${name}${options.admin ? ', an admin site' : ''}, once, until ${localTime(expiresAt)}.`,
    `The new site runs: peerbatch init --dir ${name} --name ${name} --join INVITE`,
    addresses.every((address) => LOOPBACK.test(address))
      ? `It must be on this machine, as this site is known only as ${addresses.join(', ')}; see \`listen\` in site.yaml.`
      : `It must reach this site's node at ${addresses.join(' or ')}.`,
  ]
  note(hints.join('\n'))
}

/** The same order as `connect`: flags before the environment, and a URL before a folder. */
function folderOf({ dir, url }: NodeOptions): string | undefined {
  if (url !== undefined) return undefined
  return dir ?? (process.env.PEERBATCH_URL ? undefined : process.env.PEERBATCH_DIR)
}

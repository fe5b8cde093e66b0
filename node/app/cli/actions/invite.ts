/** `peerbatch invite`: prints an invite, alone, on standard output. Given a site's folder, it needs no running node. */
import { isLoopback } from '../../../../protocols/loopback.ts'
import { describeMultiaddr } from '../../../base/addresses.ts'
import { checkSiteName, type Invite, inviteFromFolder, readInvite } from '../../../net/trust/invites.ts'
import { UnreachableError } from '../../client/index.ts'
import { type ClientOptions, connect, folderOf } from '../connect.ts'
import { localTime, note, print, printJson } from '../output.ts'

interface InviteOptions extends ClientOptions {
  admin?: boolean
  expires?: number
}

export async function run(name: string, options: InviteOptions): Promise<void> {
  checkSiteName(name)
  const { invite, expiresAt } = await makeInvite(name, options)
  if (options.json) printJson({ invite, expiresAt })
  else print(invite)

  const addresses = (await readInvite(invite)).grant.addresses.map(describeMultiaddr)
  const hints = [
    `Send this privately: whoever holds it can join as ${name}${options.admin ? ', an admin site' : ''}, once, until ${localTime(expiresAt)}.`,
    `The new site runs: peerbatch init --dir ${name} --name ${name} --join INVITE`,
    addresses.every((address) => isLoopback(address.replace(/:\d+$/, '')))
      ? `It must be on this machine, as this site is known only as ${addresses.join(', ')}; see \`listen\` in site.yaml.`
      : `It must reach this site's node at ${addresses.join(' or ')}.`,
  ]
  note(hints.join('\n'))
}

/** A running node is asked, so that its audit log shows the invite. */
async function makeInvite(name: string, options: InviteOptions): Promise<Invite> {
  const terms = { admin: options.admin, expiresInSeconds: options.expires }
  try {
    return await connect(options).call('member.invite', { name, ...terms })
  } catch (error) {
    const dir = folderOf(options)
    if (!(dir && error instanceof UnreachableError)) throw error
    return inviteFromFolder(dir, name, terms)
  }
}

/** `peerbatch cloud network` and `cloud image`, which prepare the site's AWS account. */
import { parseAddress, type SiteConfig } from '../../../../protocols/site-config.ts'
import { advertisedAddresses, describeMultiaddr } from '../../../base/addresses.ts'
import { quote } from '../../../base/shell-words.ts'
import { siteFolder } from '../../../base/site-folder.ts'
import { Account } from '../../../cloud/ec2/account.ts'
import { buildImage } from '../../../cloud/ec2/image/build.ts'
import { removeImages } from '../../../cloud/ec2/image/remove.ts'
import { type AddressFlags, chooseAddresses, isInRange } from '../../../cloud/ec2/network/addresses.ts'
import { networkDown } from '../../../cloud/ec2/network/down.ts'
import { swanctlPath } from '../../../cloud/ec2/network/swanctl.ts'
import { networkUp, VPN_USD_PER_HOUR } from '../../../cloud/ec2/network/up.ts'
import type { Arch } from '../../../cloud/ec2/shipped-types.ts'
import { note, print, printJson } from '../output.ts'

const INSTALLED = '/etc/swanctl/conf.d/peerbatch.conf'
const HOURS_PER_MONTH = 730

const COST = `AWS bills a VPN connection by the hour, used or not, outside peerbatch's budgets: about $${VPN_USD_PER_HOUR} an hour ($${(VPN_USD_PER_HOUR * HOURS_PER_MONTH).toFixed(2)} a month) and its traffic, until \`peerbatch cloud network down\`.`

export async function up(options: AddressFlags & { dir: string; json?: boolean }): Promise<void> {
  await Account.use(siteFolder(options.dir), note, async (account) => {
    const addresses = chooseAddresses(account, options)
    note(COST)
    const network = await networkUp(account, addresses)
    const swanctl = swanctlPath(account.folder)
    if (options.json) printJson({ ...network, swanctl, usdPerHour: VPN_USD_PER_HOUR })
    else print(`the private network is ${network.vpcId} (${network.vpcCidr}), with the VPN ${network.vpnConnectionId}`)
    note(`To bring the tunnel up, run as root on the machine that ${network.publicIp} leads to, with strongSwan running:
  install -m 600 ${quote(swanctl)} ${INSTALLED} && swanctl --load-all`)
    if (!isReachable(account.site, network.localCidr)) {
      note(
        `Private instances cannot join yet: they reach only ${network.localCidr}, and the node gives workers no address there. ` +
          `Add one to workers.announce in ${account.folder.config}, and restart the node.`,
      )
    }
  })
}

export async function down(options: { dir: string; json?: boolean }): Promise<void> {
  const removed = await Account.use(siteFolder(options.dir), note, networkDown)
  if (options.json) return printJson({ removed })
  if (removed.length === 0) return print('this site has no private network')
  print('removed the private network')
  note(`To stop strongSwan from dialling it, delete ${INSTALLED} and restart strongSwan.`)
}

function isReachable(site: SiteConfig, localCidr: string): boolean {
  const addresses = site.workers ? advertisedAddresses({ ...site, ...site.workers }) : []
  return addresses.some((address) => isInRange(parseAddress(describeMultiaddr(address)).host, localCidr))
}

export async function build({ dir, arch = 'x64', json }: { dir: string; arch?: Arch; json?: boolean }): Promise<void> {
  await Account.use(siteFolder(dir), note, async (account) => {
    const imageId = await buildImage(account, arch)
    if (json) printJson({ arch, imageId })
    else print(`the ${arch} image is ${imageId}`)
    if (account.cloud.image[arch]) note(`Launches will not use it while site.yaml sets cloud.image.${arch}.`)
  })
}

export async function remove(options: { dir: string; json?: boolean }): Promise<void> {
  const removed = await Account.use(siteFolder(options.dir), note, removeImages)
  if (options.json) printJson({ removed })
  else print(removed.length > 0 ? `removed ${removed.join(', ')}` : 'this site has no image')
}

/** Removes every part of the private network, each before what it depends on. The billed one goes first. */
import { rmSync } from 'node:fs'
import { ActionError } from '../../../base/errors.ts'
import type { Account, Part } from '../account.ts'
import { keptAddresses } from './addresses.ts'
import { MOST_ZONES, networkParts } from './parts.ts'
import { swanctlPath } from './swanctl.ts'

const GONE = /\.?NotFound$/

/** Gives the names of the parts that this run removed. */
export async function networkDown(account: Account): Promise<string[]> {
  keptAddresses(account)
  const { ec2 } = account
  const parts = networkParts(account)
  for (const { VpcId } of await parts.vpc.find()) await refuseWhileUsed(account, `${VpcId}`)
  account.updateState({ network: undefined })

  const removed: string[] = []
  const remove = async <T>(part: Part<T>, destroy: (found: T) => Promise<unknown>): Promise<void> => {
    const all = await account.findSettled(part)
    if (all.length === 0) return
    account.progress(`removing the ${part.name}`)
    for (const found of all) await account.change(`remove the ${part.name}`, () => destroy(found), GONE)
    await account.until(`the ${part.name} to go`, async () => (await part.find()).length === 0)
    removed.push(part.name)
  }

  await remove(parts.vpnConnection, async ({ VpnConnectionId, State }) => {
    if (State !== 'deleting') await ec2.deleteVpnConnection({ VpnConnectionId })
  })
  rmSync(swanctlPath(account.folder), { force: true })
  await remove(parts.customerGateway, ({ CustomerGatewayId }) => ec2.deleteCustomerGateway({ CustomerGatewayId }))
  await detachVpnGateways(account)
  await remove(parts.vpnGateway, ({ VpnGatewayId }) => ec2.deleteVpnGateway({ VpnGatewayId }))
  await remove(parts.s3Endpoint, async ({ VpcEndpointId }) => {
    const { Unsuccessful } = await ec2.deleteVpcEndpoints({ VpcEndpointIds: [`${VpcEndpointId}`] })
    const refusal = Unsuccessful?.[0]?.Error
    if (refusal && !GONE.test(refusal.Code ?? '')) throw new ActionError(`${refusal.Code}: ${refusal.Message}`)
  })
  for (const { Associations = [] } of await parts.routeTable.find()) {
    for (const { RouteTableAssociationId: AssociationId } of Associations) {
      await account.change('free the route table', () => ec2.disassociateRouteTable({ AssociationId }), GONE)
    }
  }
  await remove(parts.routeTable, ({ RouteTableId }) => ec2.deleteRouteTable({ RouteTableId }))
  for (let index = 0; index < MOST_ZONES; index++) {
    await remove(parts.subnet(index), ({ SubnetId }) => ec2.deleteSubnet({ SubnetId }))
  }
  await remove(parts.securityGroup, ({ GroupId }) => ec2.deleteSecurityGroup({ GroupId }))
  await remove(parts.vpc, ({ VpcId }) => ec2.deleteVpc({ VpcId }))
  account.updateState({ networkAddresses: undefined })
  return removed
}

/** Anyone's instance counts, a stopped one too. Those on their way out only delay their subnet. */
async function refuseWhileUsed(account: Account, vpcId: string): Promise<void> {
  const Filters = [
    { Name: 'vpc-id', Values: [vpcId] },
    { Name: 'instance-state-name', Values: ['pending', 'running', 'stopping', 'stopped'] },
  ]
  const { Reservations = [] } = await account.read('look for instances', () =>
    account.ec2.describeInstances({ Filters }),
  )
  const ids = Reservations.flatMap(({ Instances = [] }) => Instances.map(({ InstanceId }) => InstanceId))
  if (ids.length === 0) return
  throw new ActionError(
    `nothing was removed, because instances are still in ${vpcId}: ${ids.join(', ')}\n` +
      "Let them finish, or end this site's with `peerbatch cloud stop`, then run this again.",
  )
}

async function detachVpnGateways(account: Account): Promise<void> {
  await account.until('the VPN gateway to detach', async () => {
    const links = (await networkParts(account).vpnGateway.find()).flatMap(({ VpnGatewayId, VpcAttachments = [] }) =>
      VpcAttachments.map((attachment) => ({ ...attachment, VpnGatewayId })),
    )
    for (const { VpcId, VpnGatewayId } of links.filter(({ State }) => State === 'attached')) {
      await account.change('detach the VPN gateway', () => account.ec2.detachVpnGateway({ VpcId, VpnGatewayId }), GONE)
    }
    return links.every(({ State }) => State === 'detached')
  })
}

/**
 * Makes whatever the private network still lacks. The VPN connection, the only part that is billed, comes last, and
 * launches learn of the network only once it is whole.
 */
import type { VpnConnection } from '@aws-sdk/client-ec2'
import { writeDurably } from '../../../base/durable-file.ts'
import { ActionError } from '../../../base/errors.ts'
import type { Account, Part } from '../account.ts'
import { type Addresses, quarterOf, refuseChange } from './addresses.ts'
import { MOST_ZONES, networkParts } from './parts.ts'
import { swanctlConfig, swanctlPath } from './swanctl.ts'

/** AWS's list price in us-east-1. */
export const VPN_USD_PER_HOUR = 0.05

const IPSEC = 'ipsec.1'
/** Static routes use no BGP, but AWS wants a number: this is a private one. */
const UNUSED_ASN = 65_000

export interface PrivateNetwork extends Addresses {
  vpcId: string
  subnetIds: string[]
  securityGroupId: string
  vpnConnectionId: string
}

export async function networkUp(account: Account, addresses: Addresses): Promise<PrivateNetwork> {
  const parts = networkParts(account)
  // What exists may be older than cloud.json, as after a restore.
  for (const vpc of await parts.vpc.find()) refuseChange('vpcCidr', vpc.CidrBlock, addresses.vpcCidr)
  for (const { IpAddress } of await parts.customerGateway.find())
    refuseChange('publicIp', IpAddress, addresses.publicIp)
  account.updateState({ networkAddresses: addresses })

  const vpcId = await makeVpc(account, addresses)
  const subnetIds = await makeSubnets(account, vpcId, addresses)
  const securityGroupId = await makeSecurityGroup(account, vpcId)
  const gatewayId = await makeVpnGateway(account, vpcId)
  const tableId = await makeRoutes(account, { vpcId, subnetIds, gatewayId }, addresses)
  await makeS3Endpoint(account, vpcId, tableId)
  const connection = await makeVpnConnection(account, gatewayId, addresses)

  writeDurably(swanctlPath(account.folder), swanctlConfig(connection.CustomerGatewayConfiguration ?? '', addresses))
  const network = { ...addresses, vpcId, subnetIds, securityGroupId, vpnConnectionId: `${connection.VpnConnectionId}` }
  account.updateState({ network })
  return network
}

/** The part, made if need be, once it can be used. If an interrupted `down` left one half deleted, that goes first. */
async function ensureAvailable<T extends object>(
  account: Account,
  part: Part<T>,
  create: () => Promise<unknown>,
): Promise<T> {
  const stateOf = (found: T): string => ('State' in found && String(found.State).toLowerCase()) || 'available'
  await account.until(`the old ${part.name} to go`, async () => !(await part.find()).map(stateOf).includes('deleting'))
  const made = await account.ensure(part, create)
  if (stateOf(made) === 'available') return made
  return account.until(`the ${part.name} to be available`, async () => {
    const found = await part.find()
    if (!found.map(stateOf).includes('failed')) return found.find((one) => stateOf(one) === 'available')
    throw new ActionError(`AWS failed to make the ${part.name}: run \`peerbatch cloud network down\`, then \`up\``)
  })
}

async function makeVpc(account: Account, { vpcCidr }: Addresses): Promise<string> {
  const { vpc } = networkParts(account)
  const { VpcId } = await ensureAvailable(account, vpc, () =>
    account.ec2.createVpc({ CidrBlock: vpcCidr, TagSpecifications: vpc.tags('vpc') }),
  )
  await account.change('turn on the host names that an S3 endpoint needs', () =>
    account.ec2.modifyVpcAttribute({ VpcId, EnableDnsHostnames: { Value: true } }),
  )
  return `${VpcId}`
}

async function makeSubnets(account: Account, VpcId: string, { vpcCidr }: Addresses): Promise<string[]> {
  const { AvailabilityZones = [] } = await account.read('list the zones', () =>
    account.ec2.describeAvailabilityZones({ Filters: [{ Name: 'zone-type', Values: ['availability-zone'] }] }),
  )
  const zones = AvailabilityZones.map(({ ZoneName }) => ZoneName).sort()
  const ids: string[] = []
  for (const [index, AvailabilityZone] of zones.slice(0, MOST_ZONES).entries()) {
    const subnet = networkParts(account).subnet(index)
    const TagSpecifications = subnet.tags('subnet')
    const { SubnetId } = await ensureAvailable(account, subnet, () =>
      account.ec2.createSubnet({ VpcId, AvailabilityZone, CidrBlock: quarterOf(vpcCidr, index), TagSpecifications }),
    )
    ids.push(`${SubnetId}`)
  }
  return ids
}

/** A new group lets nothing in, which suits workers: they dial the node. */
async function makeSecurityGroup(account: Account, VpcId: string): Promise<string> {
  const { securityGroup } = networkParts(account)
  const { GroupId } = await ensureAvailable(account, securityGroup, () =>
    account.ec2.createSecurityGroup({
      VpcId,
      GroupName: 'peerbatch-workers',
      Description: 'peerbatch workers: no inbound traffic',
      TagSpecifications: securityGroup.tags('security-group'),
    }),
  )
  return `${GroupId}`
}

async function makeVpnGateway(account: Account, VpcId: string): Promise<string> {
  const { vpnGateway } = networkParts(account)
  const { VpnGatewayId } = await ensureAvailable(account, vpnGateway, () =>
    account.ec2.createVpnGateway({ Type: IPSEC, TagSpecifications: vpnGateway.tags('vpn-gateway') }),
  )
  await account.until('the VPN gateway to attach', async () => {
    const gateway = (await vpnGateway.find()).find((found) => found.VpnGatewayId === VpnGatewayId)
    const state = gateway?.VpcAttachments?.find((to) => to.VpcId === VpcId && to.State !== 'detached')?.State
    if (gateway && !state) {
      const attach = (): Promise<unknown> => account.ec2.attachVpnGateway({ VpcId, VpnGatewayId })
      await account.change('attach the VPN gateway', attach, /AlreadyAssociated/)
    }
    return state === 'attached'
  })
  return `${VpnGatewayId}`
}

async function makeRoutes(
  account: Account,
  { vpcId, subnetIds, gatewayId }: { vpcId: string; subnetIds: string[]; gatewayId: string },
  { localCidr }: Addresses,
): Promise<string> {
  const { routeTable } = networkParts(account)
  const { RouteTableId, Routes, Associations } = await ensureAvailable(account, routeTable, () =>
    account.ec2.createRouteTable({ VpcId: vpcId, TagSpecifications: routeTable.tags('route-table') }),
  )
  for (const SubnetId of subnetIds.filter((id) => !Associations?.some((link) => link.SubnetId === id))) {
    const associate = (): Promise<unknown> => account.ec2.associateRouteTable({ RouteTableId, SubnetId })
    await account.change(`give ${SubnetId} its routes`, associate, /AlreadyAssociated/)
  }
  const route = { RouteTableId, DestinationCidrBlock: localCidr, GatewayId: gatewayId }
  const present = Routes?.find(({ DestinationCidrBlock }) => DestinationCidrBlock === localCidr)
  if (present?.GatewayId !== gatewayId) {
    // An interrupted `down` can leave a route to a gateway that is gone.
    const set = (): Promise<unknown> => (present ? account.ec2.replaceRoute(route) : account.ec2.createRoute(route))
    await account.change(`route ${localCidr} to the VPN gateway`, set, /RouteAlreadyExists/)
  }
  return `${RouteTableId}`
}

/** Amazon Linux keeps its packages, Node among them, in S3. The endpoint is free, and lets no data be written there. */
async function makeS3Endpoint(account: Account, VpcId: string, tableId: string): Promise<void> {
  const { s3Endpoint } = networkParts(account)
  const { region } = account.cloud
  const partition = region.startsWith('us-gov-') ? 'aws-us-gov' : region.startsWith('cn-') ? 'aws-cn' : 'aws'
  const Resource = `arn:${partition}:s3:::al2023-repos-${region}-*/*`
  const Statement = [{ Effect: 'Allow', Principal: '*', Action: 's3:GetObject', Resource }]
  await ensureAvailable(account, s3Endpoint, () =>
    account.ec2.createVpcEndpoint({
      VpcId,
      VpcEndpointType: 'Gateway',
      ServiceName: `com.amazonaws.${region}.s3`,
      RouteTableIds: [tableId],
      PolicyDocument: JSON.stringify({ Version: '2012-10-17', Statement }),
      TagSpecifications: s3Endpoint.tags('vpc-endpoint'),
    }),
  )
}

async function makeVpnConnection(account: Account, VpnGatewayId: string, addresses: Addresses): Promise<VpnConnection> {
  const { customerGateway, vpnConnection } = networkParts(account)
  const { CustomerGatewayId } = await ensureAvailable(account, customerGateway, () =>
    account.ec2.createCustomerGateway({
      Type: IPSEC,
      IpAddress: addresses.publicIp,
      BgpAsn: UNUSED_ASN,
      // Without a name of its own, AWS would answer with anyone's gateway at the same address.
      DeviceName: `peerbatch-${account.siteId}`,
      TagSpecifications: customerGateway.tags('customer-gateway'),
    }),
  )
  const connection = await ensureAvailable(account, vpnConnection, () =>
    account.ec2.createVpnConnection({
      Type: IPSEC,
      CustomerGatewayId,
      VpnGatewayId,
      Options: { StaticRoutesOnly: true },
      TagSpecifications: vpnConnection.tags('vpn-connection'),
    }),
  )
  const route = { VpnConnectionId: connection.VpnConnectionId, DestinationCidrBlock: addresses.localCidr }
  const isRouted = connection.Routes?.some(
    ({ DestinationCidrBlock, State }) => DestinationCidrBlock === addresses.localCidr && !State?.startsWith('delet'),
  )
  if (!isRouted) await account.change("add the VPN's static route", () => account.ec2.createVpnConnectionRoute(route))
  return connection
}

/** The parts of a site's private network, and how each is found. EC2 lists deleted things for a while; these do not. */
import type { Tag } from '@aws-sdk/client-ec2'
import type { Account, Lister } from '../account.ts'

/** One subnet in each, so that a launch has somewhere else to try when a zone is full. */
export const MOST_ZONES = 3

export function networkParts(account: Account) {
  const { ec2 } = account
  const part = <T extends { Tags?: Tag[]; State?: string }>(name: string, list: Lister<T>) =>
    account.part(name, async (query) => (await list(query))?.filter(({ State }) => State?.toLowerCase() !== 'deleted'))
  return {
    vpc: part('VPC', async (query) => (await ec2.describeVpcs(query)).Vpcs),
    subnet: (index: number) => part(`subnet ${index + 1}`, async (query) => (await ec2.describeSubnets(query)).Subnets),
    securityGroup: part('security group', async (query) => (await ec2.describeSecurityGroups(query)).SecurityGroups),
    routeTable: part('route table', async (query) => (await ec2.describeRouteTables(query)).RouteTables),
    s3Endpoint: part('S3 endpoint', async (query) => (await ec2.describeVpcEndpoints(query)).VpcEndpoints),
    customerGateway: part(
      'customer gateway',
      async (query) => (await ec2.describeCustomerGateways(query)).CustomerGateways,
    ),
    vpnGateway: part('VPN gateway', async (query) => (await ec2.describeVpnGateways(query)).VpnGateways),
    vpnConnection: part('VPN connection', async (query) => (await ec2.describeVpnConnections(query)).VpnConnections),
  }
}

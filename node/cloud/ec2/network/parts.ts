/** The parts of a site's private network, and how each is found. EC2 lists deleted things for a while; these do not. */
import type {
  CustomerGateway,
  Filter,
  RouteTable,
  SecurityGroup,
  Subnet,
  Tag,
  Vpc,
  VpcEndpoint,
  VpnConnection,
  VpnGateway,
} from '@aws-sdk/client-ec2'
import type { Account, Part } from '../account.ts'

/** One subnet in each, so that a launch has somewhere else to try when a zone is full. */
export const MOST_ZONES = 3

export interface NetworkParts {
  vpc: Part<Vpc>
  subnet(index: number): Part<Subnet>
  securityGroup: Part<SecurityGroup>
  routeTable: Part<RouteTable>
  s3Endpoint: Part<VpcEndpoint>
  customerGateway: Part<CustomerGateway>
  vpnGateway: Part<VpnGateway>
  vpnConnection: Part<VpnConnection>
}

export function networkParts(account: Account): NetworkParts {
  const { ec2 } = account
  const part = <T extends { Tags?: Tag[]; State?: string }>(
    name: string,
    list: (query: { Filters: Filter[] }) => Promise<T[] | undefined>,
  ): Part<T> => ({
    name,
    find: async () => (await account.find(name, list)).filter(({ State }) => State?.toLowerCase() !== 'deleted'),
  })
  return {
    vpc: part('VPC', async (query) => (await ec2.describeVpcs(query)).Vpcs),
    subnet: (index) => part(`subnet ${index + 1}`, async (query) => (await ec2.describeSubnets(query)).Subnets),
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

/** Reads and checks what a RunInstances call asks for, and prices it. */

import { SHIPPED_TYPES } from '../../node/cloud/ec2/shipped-types.ts'
import { REGION, SPOT_SHARE, SUBNETS } from './catalog.ts'
import type { LaunchRequest } from './instance.ts'
import { Ec2Error, type Query } from './query.ts'

const MAX_USER_DATA_BYTES = 16_384
const DEFAULT_VOLUME_GIB = 8
const VOLUME_USD_PER_GIB_HOUR = 0.08 / 730
const ADDRESS_USD_PER_HOUR = 0.005

export function readLaunchRequest(query: Query): LaunchRequest {
  const type = query.required('InstanceType')
  const offered = SHIPPED_TYPES.find(({ name }) => name === type)
  if (!offered) throw new Ec2Error('InvalidParameterValue', `Invalid value '${type}' for InstanceType.`)
  const { cpus, memoryMiB, usdPerHour } = offered
  const clientToken = query.text('ClientToken')
  if (clientToken !== undefined && !/^[ -~]{1,64}$/.test(clientToken)) {
    throw new Ec2Error('InvalidParameterValue', 'ClientToken must be at most 64 ASCII characters')
  }
  const userData = Buffer.from(query.text('UserData') ?? '', 'base64')
  if (userData.length > MAX_USER_DATA_BYTES) {
    throw new Ec2Error('InvalidParameterValue', `User data is limited to ${MAX_USER_DATA_BYTES} bytes`)
  }
  if (query.text('SubnetId') && query.items('NetworkInterface').length > 0) {
    throw new Ec2Error('InvalidParameterCombination', 'Network interfaces and a subnet ID may not both be specified')
  }
  const subnetId = query.text('NetworkInterface.1.SubnetId') ?? query.text('SubnetId')

  const market = query.text('InstanceMarketOptions.MarketType') === 'spot' ? 'spot' : 'on-demand'
  const machineUsd = market === 'spot' ? usdPerHour * SPOT_SHARE : usdPerHour
  const bid = query.text('InstanceMarketOptions.SpotOptions.MaxPrice')
  if (bid !== undefined && Number(bid) < Number(machineUsd.toFixed(6))) {
    throw new Ec2Error('SpotMaxPriceTooLow', `Your Spot request price of ${bid} is lower than the Spot price`)
  }
  const volumeGiB = Number(query.text('BlockDeviceMapping.1.Ebs.VolumeSize') ?? DEFAULT_VOLUME_GIB)
  const addressUsd = query.text('NetworkInterface.1.AssociatePublicIpAddress') === 'false' ? 0 : ADDRESS_USD_PER_HOUR

  const tags = query
    .items('TagSpecification')
    .filter((specification) => specification.text('ResourceType') === 'instance')
    .flatMap((specification) => specification.items('Tag'))
    .map((tag) => [tag.required('Key'), tag.text('Value') ?? ''])
  return {
    type,
    cpus,
    memoryMiB,
    usdPerHour: machineUsd + volumeGiB * VOLUME_USD_PER_GIB_HOUR + addressUsd,
    imageId: query.required('ImageId'),
    zone: subnetId ? zoneOfSubnet(subnetId) : (query.text('Placement.AvailabilityZone') ?? `${REGION}a`),
    subnetId,
    market,
    clientToken,
    tags: Object.fromEntries(tags),
    userData,
    // A one-time spot instance cannot be stopped.
    terminatesOnShutdown: market === 'spot' || query.text('InstanceInitiatedShutdownBehavior') === 'terminate',
  }
}

function zoneOfSubnet(id: string): string {
  const subnet = SUBNETS.find((each) => each.id === id)
  if (subnet) return subnet.zone
  throw new Ec2Error('InvalidSubnetID.NotFound', `The subnet ID '${id}' does not exist`)
}

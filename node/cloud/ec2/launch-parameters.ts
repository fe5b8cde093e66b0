/** A launch in EC2's terms. Nothing here depends on the time or on chance, as EC2 refuses a retry that differs. */
import type { _InstanceType, RunInstancesCommandInput } from '@aws-sdk/client-ec2'
import type { CloudConfig, LaunchRequest } from '../../../protocols/cloud.ts'
import type { Member } from '../../../protocols/ids.ts'
import { ActionError } from '../../base/errors.ts'
import { type BootImage, rootVolume } from './boot-image.ts'
import type { CloudState } from './cloud-state.ts'
import { KEY_TAG, siteTags } from './ec2-client.ts'
import { isBurstable, volumeGiB } from './hardware.ts'
import { extrasUsdPerHour } from './prices.ts'

export interface LaunchSetting {
  site: Member
  config: CloudConfig
  state: CloudState
  image: BootImage
  userData: string
}

export function launchParameters(request: LaunchRequest, setting: LaunchSetting): RunInstancesCommandInput {
  const { site, config, image, userData } = setting
  const Tags = [...siteTags(site.id, site.name), { Key: KEY_TAG, Value: request.key }]
  return {
    ClientToken: request.key,
    MinCount: 1,
    MaxCount: 1,
    InstanceType: request.type as _InstanceType,
    ImageId: image.id,
    UserData: Buffer.from(userData).toString('base64'),
    // Otherwise an instance that powers itself off is only stopped, and its volume is billed for ever.
    InstanceInitiatedShutdownBehavior: 'terminate',
    MetadataOptions: { HttpTokens: 'required', HttpEndpoint: 'enabled', HttpPutResponseHopLimit: 1 },
    NetworkInterfaces: [
      {
        DeviceIndex: 0,
        SubnetId: request.zone,
        Groups: securityGroups(request, setting),
        AssociatePublicIpAddress: request.network === 'public',
        DeleteOnTermination: true,
      },
    ],
    BlockDeviceMappings: [rootVolume(image, volumeGiB(config))],
    TagSpecifications: [
      { ResourceType: 'instance', Tags },
      { ResourceType: 'volume', Tags },
    ],
    // Unlimited credits, the default, are billed on top of the hourly price.
    ...(isBurstable(request.type) && { CreditSpecification: { CpuCredits: 'standard' } }),
    ...(request.market === 'spot' && {
      InstanceMarketOptions: {
        MarketType: 'spot',
        SpotOptions: {
          SpotInstanceType: 'one-time',
          InstanceInterruptionBehavior: 'terminate',
          MaxPrice: (request.usdPerHour - extrasUsdPerHour(config)).toFixed(6),
        },
      },
    }),
  }
}

function securityGroups({ network, zone }: LaunchRequest, { config, state }: LaunchSetting): string[] | undefined {
  if (network === 'public') return config.network.securityGroups.length > 0 ? config.network.securityGroups : undefined
  if (state.network?.subnetIds.includes(zone)) return [state.network.securityGroupId]
  throw new ActionError(`${zone} is not in the site's private network: run \`peerbatch cloud network up\``)
}

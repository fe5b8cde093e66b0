/** The image that an instance boots: site.yaml's, else the one that `cloud image build` made, else stock Amazon Linux. */
import { type BlockDeviceMapping, DescribeImagesCommand, type EC2Client } from '@aws-sdk/client-ec2'
import type { CloudConfig } from '../../../protocols/cloud.ts'
import { ActionError } from '../../base/errors.ts'
import { withDeadline } from '../deadline.ts'
import { awsCode } from './aws-errors.ts'
import type { CloudState } from './cloud-state.ts'
import { AWS_ARCH, volumeGiB } from './hardware.ts'
import type { Arch } from './shipped-types.ts'

export interface BootImage {
  id: string
  rootDevice: string
}

/** EC2 resolves the name itself, so a retry's parameters stay the same when Amazon publishes a new release. */
export function stockImage(arch: Arch): BootImage {
  return {
    id: `resolve:ssm:/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-${AWS_ARCH[arch]}`,
    rootDevice: '/dev/xvda',
  }
}

export function rootVolume({ rootDevice: DeviceName }: BootImage, VolumeSize: number): BlockDeviceMapping {
  return { DeviceName, Ebs: { VolumeSize, VolumeType: 'gp3', Encrypted: true, DeleteOnTermination: true } }
}

export function namedImage(config: CloudConfig, state: CloudState, arch: Arch): string | undefined {
  return config.image[arch] ?? state.images?.[arch]
}

/** Refuses an image that could not boot, or that would cost more than the catalog says. */
export async function inspectImage(
  client: EC2Client,
  config: CloudConfig,
  id: string,
  arch: Arch,
  signal: AbortSignal,
): Promise<BootImage> {
  const answer = await withDeadline(signal, (options) =>
    client.send(new DescribeImagesCommand({ ImageIds: [id] }), options),
  ).catch((error: unknown) => {
    if (!awsCode(error).startsWith('InvalidAMIID')) throw error
  })
  const fix = config.image[arch]
    ? `name another as cloud.image.${arch} in site.yaml`
    : 'run `peerbatch cloud image remove`, then `build`'
  const refusal = (fault: string): ActionError => new ActionError(`the image ${fault}: ${fix}`)

  const image = answer?.Images?.[0]
  if (!image?.RootDeviceName) throw refusal(`is not in ${config.region}`)
  if (image.State !== 'available') throw refusal(`is ${image.State}`)
  if (image.Architecture !== AWS_ARCH[arch]) throw refusal(`is for ${image.Architecture}, not ${arch}`)
  if (image.ProductCodes?.length || (image.UsageOperation ?? 'RunInstances') !== 'RunInstances') {
    throw refusal('may carry a licence fee, which budgets would not count')
  }
  const volumes = image.BlockDeviceMappings?.filter(({ Ebs }) => Ebs) ?? []
  if (volumes.length > 1) throw refusal('has more than one volume, and budgets count only one')
  const sizeGiB = volumes[0]?.Ebs?.VolumeSize ?? 0
  if (sizeGiB > volumeGiB(config))
    throw new ActionError(`the image needs a larger volume: set cloud.diskSize to ${sizeGiB}G or more`)
  return { id, rootDevice: image.RootDeviceName }
}

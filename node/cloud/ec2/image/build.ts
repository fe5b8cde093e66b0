/**
 * Builds an image on which Node is already installed. The builder powers itself off, so a command that is killed
 * leaves only a small stopped volume to pay for, and the next run goes on from there.
 */
import { randomUUID } from 'node:crypto'
import type { Instance, InstanceNetworkInterfaceSpecification } from '@aws-sdk/client-ec2'
import { ActionError } from '../../../base/errors.ts'
import { GET_BUBBLEWRAP, GET_NODE, PROLOGUE } from '../../instance/scripts.ts'
import { type Account, LAG_MS } from '../account.ts'
import { rootVolume, stockImage } from '../boot-image.ts'
import { readCloudState } from '../cloud-state.ts'
import { extrasUsdPerHour, shippedPrice } from '../prices.ts'
import { type Arch, SHIPPED_REGION } from '../shipped-types.ts'
import { imageParts } from './parts.ts'
import { endBuilders, removeImage } from './remove.ts'

const BUILDER_TYPES = { x64: 'c6i.large', arm64: 'c7g.large' } as const
/** The stock image's own size, so that the result fits any `diskSize`. */
const VOLUME_GIB = 8
const SNAPSHOT_USD_PER_GIB_MONTH = 0.05
/** A builder that has not powered off by then is given up. */
const BUILD_MINUTES = 30
/** The script powers off whether or not it succeeds, but gets as far as printing this only if it does. */
const READY = 'peerbatch: the image is ready'
/** EC2 posts an instance's console some time after it stops. */
const CONSOLE_MS = 5 * 60_000

export async function buildImage(account: Account, arch: Arch): Promise<string> {
  const { image } = imageParts(account, arch)
  if ((await account.findSettled(image)).length === 0) {
    account.progress(costNotice(account, arch))
    const { InstanceId } = await runBuilder(account, arch)
    await account.ensure(image, () =>
      account.ec2.createImage({
        InstanceId,
        Name: `peerbatch-${arch}-${InstanceId}`,
        TagSpecifications: image.tags('image', 'snapshot'),
      }),
    )
  }
  const { ImageId, State, StateReason } = await account.until(`the ${image.name} to be saved`, async () =>
    (await image.find()).find(({ State }) => State !== 'pending'),
  )
  await endBuilders(account, arch)
  if (!ImageId || State !== 'available') {
    await removeImage(account, arch)
    throw new ActionError(
      `AWS could not save the image (${StateReason?.Message ?? State}), so it was removed: try again`,
    )
  }
  account.updateState({ images: { ...readCloudState(account.folder).images, [arch]: ImageId } })
  return ImageId
}

function costNotice({ cloud }: Account, arch: Arch): string {
  const type = BUILDER_TYPES[arch]
  const usdPerHour = (shippedPrice(SHIPPED_REGION, type) ?? 0) + extrasUsdPerHour(cloud)
  return (
    `This is billed outside peerbatch's budgets. At ${SHIPPED_REGION}'s prices: up to ` +
    `$${((usdPerHour * BUILD_MINUTES) / 60).toFixed(2)} for one ${type}, then up to ` +
    `$${(VOLUME_GIB * SNAPSHOT_USD_PER_GIB_MONTH).toFixed(2)} a month until \`peerbatch cloud image remove\`.`
  )
}

/** The timer bounds the bill when the installation hangs and this command is no longer there to see it. */
function builderScript(): string {
  return `${PROLOGUE}\nshutdown -h +${BUILD_MINUTES}\n\n${GET_NODE}\n${GET_BUBBLEWRAP}\n\necho '${READY}' >"$root/dev/console"\n`
}

async function runBuilder(account: Account, arch: Arch): Promise<Instance> {
  const { builder } = imageParts(account, arch)
  const stock = stockImage(arch)
  const { InstanceId, LaunchTime = new Date() } = await account.ensure(builder, () =>
    account.ec2.runInstances({
      ClientToken: randomUUID(),
      MinCount: 1,
      MaxCount: 1,
      InstanceType: BUILDER_TYPES[arch],
      ImageId: stock.id,
      UserData: Buffer.from(builderScript()).toString('base64'),
      InstanceInitiatedShutdownBehavior: 'stop',
      MetadataOptions: { HttpTokens: 'required' },
      NetworkInterfaces: [{ DeviceIndex: 0, DeleteOnTermination: true, ...builderNetwork(account) }],
      BlockDeviceMappings: [rootVolume(stock, VOLUME_GIB)],
      TagSpecifications: builder.tags('instance', 'volume'),
    }),
  )
  const outcome = await account.until(`${InstanceId} to install Node and power off`, async () => {
    const found = (await builder.find()).find((instance) => instance.InstanceId === InstanceId)
    const ageMs = Date.now() - LaunchTime.getTime()
    if (found?.State?.Name === 'stopped') return (await failureOnConsole(account, `${InstanceId}`)) ?? found
    if (!found) return ageMs > LAG_MS && 'was terminated before it had finished'
    return ageMs > BUILD_MINUTES * 60_000 && `did not finish in ${BUILD_MINUTES} minutes`
  })
  if (typeof outcome !== 'string') return outcome
  await endBuilders(account, arch)
  throw new ActionError(
    `the builder ${InstanceId} ${outcome}\nIt is gone, and no image was made. Check that its subnet reaches Amazon Linux's repositories, and try again.`,
  )
}

async function failureOnConsole(account: Account, InstanceId: string): Promise<string | undefined> {
  const giveUpMs = Date.now() + CONSOLE_MS
  const { text } = await account.until(`the console of ${InstanceId}`, async () => {
    const { Output = '' } = await account.read('read the console', () => account.ec2.getConsoleOutput({ InstanceId }))
    const text = Buffer.from(Output, 'base64').toString()
    return (text.includes(READY) || text.includes('reboot: Power down') || Date.now() > giveUpMs) && { text }
  })
  if (text.includes(READY)) return undefined
  if (text.trim() === '') {
    account.progress('EC2 shows no console, so the image is unchecked. If it lacks Node, workers install that at boot.')
    return undefined
  }
  const scriptLines = text.split(/\r?\n/).filter((line) => line.includes('cloud-init['))
  return ['could not install Node', ...scriptLines.slice(-10)].join('\n')
}

/** The private network if there is one, as the site may allow no other. Else where public workers go. */
function builderNetwork({ folder, cloud }: Account): InstanceNetworkInterfaceSpecification {
  const { network } = readCloudState(folder)
  if (network)
    return { SubnetId: network.subnetIds[0], Groups: [network.securityGroupId], AssociatePublicIpAddress: false }
  const { subnets, securityGroups } = cloud.network
  if (subnets?.length === 0) {
    throw new ActionError('the builder has no network: run `peerbatch cloud network up`, or name cloud.network.subnets')
  }
  return {
    SubnetId: subnets?.[0],
    Groups: securityGroups.length > 0 ? securityGroups : undefined,
    AssociatePublicIpAddress: true,
  }
}

/** Removes a site's images, their snapshots, and any builder that an interrupted build left. */

import type { Account } from '../account.ts'
import { readCloudState } from '../cloud-state.ts'
import type { Arch } from '../shipped-types.ts'
import { imageParts } from './parts.ts'

const GONE = /\.(NotFound|Unavailable)$/

/** Gives the ids of what this run removed. */
export async function removeImages(account: Account): Promise<string[]> {
  const recorded = Object.values(readCloudState(account.folder).images ?? {})
  // Launches go back to the stock image before theirs disappears.
  account.updateState({ images: undefined })
  const removed: string[] = []
  for (const arch of ['x64', 'arm64'] as const) {
    removed.push(...(await endBuilders(account, arch)), ...(await removeImage(account, arch)))
  }
  for (const id of recorded.filter((id) => !removed.includes(id))) {
    account.progress(`${id} is no image of this site's in ${account.cloud.region}: it is forgotten, but not removed`)
  }
  return removed
}

export async function endBuilders(account: Account, arch: Arch): Promise<string[]> {
  const { builder } = imageParts(account, arch)
  const ids = (await account.findSettled(builder)).map(({ InstanceId }) => `${InstanceId}`)
  for (const id of ids) {
    await account.change(`terminate the builder ${id}`, () => account.ec2.terminateInstances({ InstanceIds: [id] }))
  }
  return ids
}

export async function removeImage(account: Account, arch: Arch): Promise<string[]> {
  const { image, snapshots } = imageParts(account, arch)
  const removed: string[] = []
  for (const { ImageId } of await account.findSettled(image)) {
    await account.change(`deregister ${ImageId}`, () => account.ec2.deregisterImage({ ImageId }), GONE)
    removed.push(`${ImageId}`)
  }
  for (const { SnapshotId } of await snapshots.find()) {
    await account.change(`delete ${SnapshotId}`, () => account.ec2.deleteSnapshot({ SnapshotId }), GONE)
    removed.push(`${SnapshotId}`)
  }
  return removed
}

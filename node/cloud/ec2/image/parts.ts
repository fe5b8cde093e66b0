/** What building an image makes, and how each is found. A builder has no key tag, so the fleet's sweep passes it by. */
import type { Image, Instance, Snapshot } from '@aws-sdk/client-ec2'
import type { Account, Part } from '../account.ts'
import type { Arch } from '../shipped-types.ts'

export interface ImageParts {
  builder: Part<Instance>
  image: Part<Image>
  /** Tagged as their image is, so they can still be found once it is gone. */
  snapshots: Part<Snapshot>
}

export function imageParts(account: Account, arch: Arch): ImageParts {
  const { ec2 } = account
  const builder = `${arch} builder`
  const image = `${arch} image`
  return {
    builder: {
      name: builder,
      find: () =>
        account.find(builder, async (query) =>
          (await ec2.describeInstances(query)).Reservations?.flatMap(({ Instances = [] }) =>
            Instances.filter(({ State }) => State?.Name !== 'terminated' && State?.Name !== 'shutting-down'),
          ),
        ),
    },
    image: {
      name: image,
      find: () =>
        account.find(image, async (query) =>
          (await ec2.describeImages({ ...query, Owners: ['self'] })).Images?.filter(
            ({ State }) => State !== 'deregistered',
          ),
        ),
    },
    snapshots: {
      name: image,
      find: () => account.find(image, async (query) => (await ec2.describeSnapshots(query)).Snapshots),
    },
  }
}

/** What building an image makes, and how each is found. A builder has no key tag, so the fleet does not take it for a worker. */
import type { Account } from '../account.ts'
import type { Arch } from '../shipped-types.ts'

export function imageParts(account: Account, arch: Arch) {
  const { ec2 } = account
  return {
    builder: account.part(`${arch} builder`, async (query) =>
      (await ec2.describeInstances(query)).Reservations?.flatMap(({ Instances = [] }) =>
        Instances.filter(({ State }) => State?.Name !== 'terminated' && State?.Name !== 'shutting-down'),
      ),
    ),
    image: account.part(`${arch} image`, async (query) =>
      (await ec2.describeImages({ ...query, Owners: ['self'] })).Images?.filter(
        ({ State }) => State !== 'deregistered',
      ),
    ),
    /** They are tagged as their image is, so they can still be found once it is gone. */
    snapshots: account.part(`${arch} image`, async (query) => (await ec2.describeSnapshots(query)).Snapshots),
  }
}

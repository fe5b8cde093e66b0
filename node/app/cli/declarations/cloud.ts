import { type Command, Option } from 'commander'
import { dollars, nonEmpty } from '../flag-values.ts'
import { clientCommand, declare, folderCommand, handDownFlags, withNodeFlags } from './command.ts'

export function declareCloud(program: Command): void {
  const cloud = declare(program, 'cloud', "see and control the site's instances", 'status --dir lab')
  withNodeFlags(cloud).hook('preAction', handDownFlags)
  clientCommand(cloud, 'status', "list the instances, and this month's spending", '--dir lab').action(async (options) =>
    (await import('../commands/cloud.ts')).status(options),
  )
  clientCommand(cloud, 'stop', 'terminate every instance, and launch none until resume', '--dir lab').action(
    async (options) => (await import('../commands/cloud.ts')).stop(options),
  )
  clientCommand(cloud, 'resume', 'allow launches again', '--dir lab', '--dir lab --spent 31.50')
    .option('--spent <usd>', 'what this month has cost so far, if a restore has lost some of it', dollars)
    .action(async (options) => (await import('../commands/cloud.ts')).resume(options))

  const network = declare(cloud, 'network', 'make or remove the private network and its VPN', 'up --dir lab')
  folderCommand(
    network,
    'up',
    "make the VPC and VPN, and write the site's strongSwan configuration",
    '--dir lab --public-ip 203.0.113.7 --local-cidr 192.168.1.0/24',
  )
    .option('--public-ip <address>', "the public address of the site's end of the VPN", nonEmpty)
    .option('--local-cidr <range>', "the site's addresses that instances may reach", nonEmpty)
    .option('--vpc-cidr <range>', "the VPC's addresses", nonEmpty)
    .action(async (options) => (await import('../commands/cloud-network.ts')).up(options))
  folderCommand(network, 'down', 'remove all that `up` made', '--dir lab').action(async (options) =>
    (await import('../commands/cloud-network.ts')).down(options),
  )

  const image = declare(cloud, 'image', 'make or remove an image that boots ready to work', 'build --dir lab')
  folderCommand(image, 'build', 'make the image, on an instance rented for the purpose', '--dir lab --arch arm64')
    .addOption(new Option('--arch <arch>', 'its architecture').choices(['x64', 'arm64']))
    .action(async (options) => (await import('../commands/cloud-image.ts')).build(options))
  folderCommand(image, 'remove', "remove the site's images", '--dir lab').action(async (options) =>
    (await import('../commands/cloud-image.ts')).remove(options),
  )
}

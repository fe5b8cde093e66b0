/** `peerbatch cloud image build` and `remove` */

import { siteFolder } from '../../../base/site-folder.ts'
import { Account } from '../../../cloud/ec2/account.ts'
import { buildImage } from '../../../cloud/ec2/image/build.ts'
import { removeImages } from '../../../cloud/ec2/image/remove.ts'
import type { Arch } from '../../../cloud/ec2/shipped-types.ts'
import { note, print, printJson } from '../output.ts'

export async function build({ dir, arch = 'x64', json }: { dir: string; arch?: Arch; json?: boolean }): Promise<void> {
  await Account.use(siteFolder(dir), note, async (account) => {
    const imageId = await buildImage(account, arch)
    if (json) printJson({ arch, imageId })
    else print(`the ${arch} image is ${imageId}`)
    if (account.cloud.image[arch]) note(`Launches will not use it while site.yaml sets cloud.image.${arch}.`)
  })
}

export async function remove(options: { dir: string; json?: boolean }): Promise<void> {
  const removed = await Account.use(siteFolder(options.dir), note, removeImages)
  if (options.json) printJson({ removed })
  else print(removed.length > 0 ? `removed ${removed.join(', ')}` : 'this site has no image')
}

/** `peerbatch backup` */

import { counted } from '../../../../protocols/units.ts'
import { siteFolder } from '../../../base/site-folder.ts'
import { backUp } from '../../../store/backup.ts'
import { note, print, printJson } from '../output.ts'

export async function run(options: { dir: string; to: string; json?: boolean }): Promise<void> {
  const backup = await backUp(siteFolder(options.dir), options.to)
  if (options.json) return printJson(backup)
  print(`backed up ${counted(backup.jobs, 'job')} and ${counted(backup.files, 'file')} to ${backup.dir}`)
  note("It holds the site's keys: keep it private. `peerbatch restore` puts it back.")
}

/** Module files for Lmod, and the programs that they lead to, laid out as on a cluster. */
import { chmodSync, mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'

export function moduleTree(root: string) {
  chmodSync(root, 0o755)
  const [core, apps] = [join(root, 'modulefiles/core'), join(root, 'apps')]
  const write = (file: string, text: string) => {
    mkdirSync(dirname(file), { recursive: true })
    writeFileSync(file, text, { mode: 0o755 })
  }
  /** Its program prints `says`, which it reads from a file beside its own folder. */
  const add = (name: string, program: string, says: string, { lua = '', level = core } = {}) => {
    write(join(apps, name, 'share/says'), `${says}\n`)
    write(join(apps, name, 'bin', program), `#!/bin/sh\ncat ${apps}/${name}/share/says\n`)
    write(join(level, `${name}.lua`), `prepend_path("PATH", "${apps}/${name}/bin")\n${lua}\n`)
  }
  const branch = join(root, 'modulefiles/gcc-12')
  write(join(apps, 'gcc/12/extra/appended'), '#!/bin/sh\necho appended\n')
  write(join(apps, 'gcc/12/extra/cat'), '#!/bin/sh\necho "the system\'s cat comes first"\n')
  add('gcc/12', 'gcc', 'gcc-12', {
    lua: `setenv("CC", "gcc-12") setenv("SCRATCH", "${root}") append_path("PATH", "${apps}/gcc/12/extra")
prepend_path("MODULEPATH", "${branch}")`,
  })
  add('gcc/13', 'gcc', 'gcc-13', { lua: 'setenv("CC", "gcc-13")' })
  add('openmpi/4.1', 'mpicc', 'mpi-for-12', { level: branch })
  add('matlab/2024', 'matlab', 'licensed')
  write(join(core, 'foss/1.lua'), 'load("gcc/12")\n')
  return { core, apps, add, write }
}

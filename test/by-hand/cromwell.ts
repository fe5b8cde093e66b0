/** Cromwell runs a workflow through TES. It needs `cromwell` on the PATH: conda-forge has it, in 1.1 GB. */
import { execFile } from 'node:child_process'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { packagePath } from '../../node/base/package-path.ts'
import { buildImage } from '../support/image-files.ts'
import { startRegistry } from '../support/images.ts'
import { newLab } from '../support/lab.ts'
import { addPeerWithUsr, engineMembers, startTes } from '../support/tes.ts'

const workflowFor = (image) => `version 1.0
workflow words {
  input { File text }
  scatter (letter in ["a", "b", "c"]) { call find { input: text = text, letter = letter } }
  call gather { input: parts = find.found }
  output { String all = gather.all  Array[File] lines = gather.lines  File same = find.same[0] }
}
task find {
  input { File text  String letter }
  command <<< echo "~{letter}=$(grep -c ~{letter} ~{text})@$PEERBATCH_SITE" > found.txt; ln -s ~{text} same >>>
  output { File found = "found.txt"  File same = "same" }
  runtime { docker: "${image}"  peerbatch_site: "peer" }
}
task gather {
  input { Array[File] parts }
  command <<< cat ~{sep=" " parts} | tee all | xargs; split -l 1 all line- >>>
  output { String all = read_string(stdout())  Array[File] lines = glob("line-*") }
  runtime { docker: "${image}"  peerbatch_site: "peer" }
}
`

test('Cromwell runs two steps with a scatter at a peer, under the settings in the manual', async () => {
  const lab = newLab()
  const cwd = lab.folder("printf 'a\\nab\\nabc\\n' > text")
  const registry = await startRegistry(lab.dir)
  onTestFinished(() => registry.stop())
  const image = await registry.push('engine', '1', await buildImage([engineMembers()]))
  const settings = `tes: { paths: [${cwd}] }\ndata: { urls: ["http://${registry.host}/"] }\n`
  const home = await lab.add('home', { settings })
  await addPeerWithUsr(lab)
  const tes = await startTes(home)
  onTestFinished(() => tes.stop())
  const { token } = await tes.addUser('ann')

  const [, config] = /```hocon\n(.*?)```/s.exec(readFileSync(packagePath('docs/tes.md'), 'utf8'))
  const offline = 'docker.hash-lookup.enabled = false\n'
  writeFileSync(join(cwd, 'tes.conf'), config.replace(/http:\/\/127.0.0.1:\d+/, tes.url) + offline)
  writeFileSync(join(cwd, 'words.wdl'), workflowFor(image))
  writeFileSync(join(cwd, 'inputs.json'), JSON.stringify({ 'words.text': join(cwd, 'text') }))
  const args = [
    '-Dconfig.file=tes.conf',
    'run',
    'words.wdl',
    '--inputs',
    'inputs.json',
    '--metadata-output',
    'run.json',
  ]
  await promisify(execFile)('cromwell', args, { cwd, env: { ...process.env, TES_TOKEN: token }, maxBuffer: 2 ** 26 })

  const { outputs } = JSON.parse(readFileSync(join(cwd, 'run.json'), 'utf8'))
  expect(outputs['words.all']).toBe('a=3@peer b=2@peer c=1@peer')
  expect(outputs['words.lines'].map((path) => readFileSync(path, 'utf8')).join('')).toBe(
    'a=3@peer\nb=2@peer\nc=1@peer\n',
  )
  expect(readFileSync(outputs['words.same'], 'utf8')).toBe('a\nab\nabc\n')
  expect(tes.faults).toEqual([])
})

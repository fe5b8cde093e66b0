/** GA4GH TES, from its HTTP requests to a sandboxed peer and back. Also with py-tes and `snakemake --tes`. */
import { execFile } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { promisify } from 'node:util'
import { globSync } from 'glob'
import { afterAll, describe, expect, test, vi } from 'vitest'
import { Client } from '../../node/app/client/index.ts'
import { S3Bucket } from '../../node/remote-data/s3-bucket.ts'
import { buildImage, digestOf, file, ociMembers, tarOf } from '../support/image-files.ts'
import { busyboxMembers, startRegistry } from '../support/images.ts'
import { Lab } from '../support/lab.ts'
import { PATIENCE_MS } from '../support/patience.ts'
import { file as served, startS3Server, startWebServer } from '../support/sources.ts'
import { addPeerWithUsr, engineMembers, startTes } from '../support/tes.ts'

const lab = new Lab()
const [registry, web, s3] = await Promise.all([
  startRegistry(lab.dir),
  startWebServer(),
  startS3Server(join(lab.dir, 's3')),
])
afterAll(async () => {
  tes.stop()
  web.stop()
  await Promise.all([registry.stop(), s3.stop()])
  await lab.end()
  expect(tes.faults).toEqual([])
})
for (const [name, value] of Object.entries(s3.variables)) vi.stubEnv(name, value)

const shared = join(lab.dir, 'projects')
const plain = await buildImage([[...busyboxMembers(), file('opt/app/which', 'first\n')]], { env: ['FROM=image'] })
const image = await registry.push('open/first', '1', plain)
const home = await lab.add('home', {
  settings: `
defaults: { placement: { sites: [peer] } }
tes: { paths: [${shared}, "${lab.dir}/own/{user}", "s3://data/{user}/", "${web.origin}/drop/{user}/"] }
data: { urls: ["http://${registry.host}/open/", "${web.origin}/open/", "s3://data/open/"] }
`,
})
await addPeerWithUsr(lab)
const tes = await startTes(home)
const [ann, bob] = [await tes.addUser('ann', { maxCpus: 8 }), await tes.addUser('bob')]

const sh = (script, rest = {}) => ({ image, command: ['sh', '-ec', script], ...rest })
const read = (...path) => readFileSync(join(...path), 'utf8')
const remarksOf = (task) => task.logs[0].system_logs.join('\n')
const exitCodesOf = (task) => task.logs[0].logs.map((log) => log.exit_code)

/** A new folder in `tes.paths`, with these files. */
function folder(name, files = {}) {
  const dir = join(shared, name)
  mkdirSync(dir)
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(join(dir, path, '..'), { recursive: true })
    writeFileSync(join(dir, path), content)
  }
  return dir
}

async function completed(client, task) {
  const ended = await client.run(task)
  expect(ended.state, JSON.stringify(ended.logs)).toBe('COMPLETE')
  return ended
}

describe.concurrent('clients', () => {
  const PYTHONPATH = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'peerbatch/py-tes')
  const run = promisify(execFile)

  test('py-tes', async () => {
    const dir = folder('py-tes')
    const program = `
import sys, tes
url, token, image, out = sys.argv[1:]
client = tes.HTTPClient(url, user='bob', password=token)
assert client.get_service_info().storage
task_id = client.create_task(tes.Task(
    inputs=[tes.Input(content='b\\na\\n', path='/data/in')],
    outputs=[tes.Output(url=out, path='/data/out')],
    executors=[tes.Executor(image=image, command=['sort', '/data/in'], stdout='/data/out')]))
client.wait(task_id)
client.cancel_task(task_id)
assert task_id in [task.id for task in client.list_tasks('BASIC').tasks]
task = client.get_task(task_id, 'FULL')
print(task.state, task.logs[0].metadata['site'], task.logs[0].outputs[0].size_bytes)`
    const { stdout } = await run('/usr/bin/python3', ['-c', program, tes.url, bob.token, image, `${dir}/out`], {
      env: { PYTHONPATH },
    })
    expect(stdout).toMatch(/^COMPLETE peer 4$/m)
    expect(read(dir, 'out')).toBe('a\nb\n')
  })

  test('snakemake --tes', async () => {
    const engine = await registry.push('open/engine', '1', await buildImage([engineMembers()]))
    const Snakefile = `
rule count:
    input: "sorted/words"
    output: "count"
    shell: "head -n 1 {input} > {output}; echo $PEERBATCH_SITE >> {output}"
rule sort:
    input: "words"
    output: "sorted/words"
    shell: "sort {input} > {output}"
`
    const cwd = folder('snakemake', { Snakefile, words: 'b\na\n' })
    const env = { ...process.env, PYTHONPATH, TES_TOKEN: bob.token, HOME: lab.dir }
    const flags = ['--tes', tes.url, '--container-image', engine, '--jobs', '1']
    await run('snakemake', flags, { cwd, env })
    expect(read(cwd, 'count')).toBe('a\npeer\n')
  })
})

describe.concurrent('tasks', () => {
  test('files, folders and inline content arrive, and outputs return before the task is complete', async () => {
    const dir = folder('files', { 'a b%.txt': 'a\n', 'tree/x/b': 'b\n', 'out/all': 'old' })
    symlinkSync('../a b%.txt', join(dir, 'tree/link'))
    const script = `cat "/in/a b" /in/tree/x/b /in/tree/link /opt/app/conf /opt/app/which > /out/all
      mkdir -p /out/dir/empty; cd /out; echo 1 > dir/one; ln -s one dir/two; touch 1.txt .hidden.txt 2.log
      echo "$FROM $MINE" > /top; echo '{index} {{index}}' "$OLDPWD"; echo warned >&2`
    const task = await completed(ann, {
      name: 'files',
      inputs: [
        { url: `file://${dir}/a b%.txt`, path: '/in/a b' },
        { url: `${dir}/tree`, path: '/in/tree' },
        { content: 'é\n', url: 'gs://ignored', path: '/opt/app/conf' },
      ],
      outputs: [
        { path: '/out/all', url: `${dir}/out/all` },
        { path: '/out/dir', url: `file://${dir}/out/new%20dir` },
        { path: '/out/*.txt', path_prefix: '/out', url: `${dir}/out/texts` },
        { path: '/out/*.none', path_prefix: '/out', url: `${dir}/out/none` },
        { path: '/top', url: `${lab.dir}/own/ann/top` },
      ],
      executors: [sh(script, { env: { MINE: 'mine' } })],
    })
    expect(read(dir, 'out/all')).toBe('a\nb\na\né\nfirst\n')
    expect(read(lab.dir, 'own/ann/top')).toBe('image mine\n')
    expect(read(dir, 'out/new dir/two')).toBe('1\n')
    expect(globSync('**', { cwd: join(dir, 'out'), dot: true }).sort()).toEqual(
      '.,all,new dir,new dir/empty,new dir/one,new dir/two,texts,texts/1.txt'.split(','),
    )
    expect(task.inputs.map(({ type }) => type)).toEqual(['FILE', 'DIRECTORY', 'FILE'])
    expect(task.inputs[2].content).toBe('é\n')
    expect(task.outputs[1].type).toBe('DIRECTORY')
    const [{ logs, outputs, metadata }] = task.logs
    expect(metadata).toEqual({ site: 'peer' })
    expect(logs).toMatchObject([{ exit_code: 0, stdout: '{index} {{index}} /nowhere\n', stderr: 'warned\n' }])
    expect(logs[0].start_time <= logs[0].end_time).toBe(true)
    expect(outputs).toHaveLength(5)
    expect(outputs).toContainEqual({ url: `${dir}/out/texts/1.txt`, path: '/out/1.txt', size_bytes: '0' })

    const { id } = task
    expect(await ann.ask(`tasks/${id}`)).toEqual({ id, state: 'COMPLETE' })
    expect(JSON.stringify(await ann.ask(`tasks/${id}?view=BASIC`))).not.toMatch(/"(content|stdout|stderr|system_logs)"/)
    expect(await home.call('job.get', { jobId: id })).toMatchObject({ name: 'files', user: 'ann', state: 'succeeded' })
    await home.call('job.delete', { jobId: id })
    expect(await ann.ask(`tasks/${id}`)).toMatchObject({ status_code: 404 })
  })

  test('an output that is a link becomes a copy of what the task saw there', async () => {
    const dir = folder('link-targets', { 'in/same': 'same\n', 'in/tree/changed': 'old\n', 'in/tree/gone': '' })
    const script = `echo new > /in/tree/changed; rm /in/tree/gone; echo made > /in/made; ln -s tree /in/way
      cd /out; ln -s /in/same same; ln -s ../in/way/changed changed; ln -s /in/made made; ln -s /in/tree tree`
    await completed(ann, {
      inputs: [{ url: `${dir}/in`, path: '/in' }],
      outputs: [{ url: `${dir}/out`, path: '/out', type: 'DIRECTORY' }],
      executors: [sh(script)],
    })
    const files = globSync('**', { cwd: join(dir, 'out'), nodir: true }).map((name) => [name, read(dir, 'out', name)])
    expect(Object.fromEntries(files)).toEqual({
      same: 'same\n',
      changed: 'new\n',
      made: 'made\n',
      'tree/changed': 'new\n',
    })
  })

  test('executors run in order, each in its own image, and share their volumes', async () => {
    const second = await buildImage([[...busyboxMembers(), file('opt/app/which', 'second\n')]])
    const dir = folder('executors', { 'second.tar': await tarOf(ociMembers({ 1: second })) })
    const task = await completed(ann, {
      volumes: ['/vol'],
      inputs: [{ content: 'given\n', path: '/data/in' }],
      outputs: [{ path: '/data/out', url: `${dir}/out` }],
      executors: [
        sh('cat - which; exit 3', { workdir: '/opt/app', stdin: '/data/in', stdout: "/vol/it's", ignore_error: true }),
        sh('cat /opt/app/which >> "it\'s"; rm /data/in', { image: `${dir}/second.tar`, workdir: '/vol' }),
        sh('cat; ls /data >&2', { stdin: "/vol/it's", stdout: '/data/out', stderr: '/data/out' }),
      ],
    })
    expect(read(dir, 'out')).toBe('given\nfirst\nsecond\nout\n')
    expect(exitCodesOf(task)).toEqual([3, 0, 0])
    expect(task.logs[0].logs[0].stdout).toBe('given\nfirst\n')
  })

  test('after an executor has failed none runs, and only logs are written', async () => {
    const dir = folder('failure')
    const task = await ann.run({
      outputs: ['part', 'log'].map((name) => ({ path: `/out/${name}`, url: `${dir}/${name}` })),
      executors: [sh('touch /out/part; echo why >&2; exit 7', { stderr: '/out/log' }), sh('true')],
    })
    expect([task.state, exitCodesOf(task)]).toEqual(['EXECUTOR_ERROR', [7]])
    expect([readdirSync(dir), read(dir, 'log')]).toEqual([['log'], 'why\n'])
  })

  test.each([
    ['EXECUTOR_ERROR', /cannot start nonesuch/, { executors: [{ image, command: ['nonesuch'] }] }],
    ['EXECUTOR_ERROR', /time limit/, { executors: [sh('sleep 600')], tags: { peerbatch_time: '1s' } }],
    ['SYSTEM_ERROR', /outputs\[0\]: .*nothing at \/out\/x/, { outputs: [{ path: '/out/x', url: `${shared}/x` }] }],
    ['SYSTEM_ERROR', /outputs\[0\]: .*nothing at \/x/, { outputs: [{ path: '/x', url: `${shared}/x` }] }],
    ['SYSTEM_ERROR', /inputs\[0\]: .*no such file/, { inputs: [{ path: '/in/x', url: `${shared}/x` }] }],
    ['SYSTEM_ERROR', /executors\[0\].image: .*does not have the tag/, { executors: [sh('', { image: `${image}0` })] }],
  ])('%s: %s', async (state, words, fields) => {
    const task = await ann.run({ executors: [sh('true')], ...fields })
    expect([task.state, remarksOf(task)]).toEqual([state, expect.stringMatching(words)])
  })

  test('inputs and outputs at web and S3 addresses', async () => {
    const { client } = await S3Bucket.open('data')
    await client.createBucket({ Bucket: 'data' })
    for (const Key of ['open/in/a', 'open/in/b/c', 'ann/out/all'])
      await client.putObject({ Bucket: 'data', Key, Body: `${Key}\n` })
    let put: string
    await completed(ann, {
      inputs: [
        { url: web.serve('/open/in', served('web\n')), path: '/data/web' },
        { url: web.serve('/drop/ann/in', served('own\n')), path: '/data/own' },
        { url: 's3://data/open/in', path: '/data/s3', type: 'DIRECTORY' },
      ],
      outputs: [
        { path: '/out', url: 's3://data/ann/out/', type: 'DIRECTORY' },
        {
          path: '/out/all',
          url: web.serve('/drop/ann/out', async (request, response, count) => {
            put = `${request.method} ${await text(request)}`
            response.writeHead(count === 0 ? 503 : 201).end()
          }),
        },
      ],
      executors: [sh('cd /data; cat web own s3/a s3/b/c > /out/all')],
    })
    const { Body } = await client.getObject({ Bucket: 'data', Key: 'ann/out/all' })
    const all = 'web\nown\nopen/in/a\nopen/in/b/c\n'
    expect([await Body.transformToString(), put]).toEqual([all, `PUT ${all}`])
  })

  test('a task is cancelled while its inputs are read, and while it runs', async () => {
    const inputs = [{ url: web.serve('/open/never', () => {}), path: '/in/x' }]
    const [reading, running] = [
      await ann.create({ inputs, executors: [sh('true')] }),
      await ann.create({ executors: [sh('sleep 600')] }),
    ]
    await Promise.all([ann.reaches(reading, 'INITIALIZING'), ann.reaches(running, 'RUNNING')])
    for (const id of [reading, running, running]) {
      expect(await bob.ask(`tasks/${id}:cancel`, '')).toMatchObject({ status_code: 404 })
      expect(await ann.ask(`tasks/${id}:cancel`, '')).toEqual({})
      expect((await ann.ask(`tasks/${id}?view=FULL`)).state).toBe('CANCELED')
    }
    expect(await home.call('job.get', { jobId: running })).toMatchObject({ state: 'cancelled' })
  })

  test("a list has only its user's tasks, in pages and filtered", async () => {
    const cy = await tes.addUser('cy')
    const inputs = [{ url: `${shared}/missing`, path: '/in/x' }]
    const ids = []
    for (const [name, tags] of [
      ['a%1', { k: 'v', l: 'w' }],
      ['a%2', { k: 'other' }],
      ['ab', {}],
    ]) {
      ids.unshift((await cy.run({ name, tags, inputs, executors: [sh('true')] })).id)
    }
    const found = async (query) => (await cy.ask(`tasks?${query}`)).tasks.map(({ id }) => ids.indexOf(id))
    expect(await found('view=FULL')).toEqual([0, 1, 2])
    expect(await found('name_prefix=a%25')).toEqual([1, 2])
    expect(await found('tag_key=k')).toEqual([1, 2])
    expect(await found('tag_key=k&tag_value=v&tag_key=l')).toEqual([2])
    expect([await found('state=SYSTEM_ERROR&name_prefix=ab'), await found('state=COMPLETE')]).toEqual([[0], []])
    const { next_page_token } = await cy.ask('tasks?page_size=2')
    expect(await cy.ask(`tasks?page_size=1&page_token=${next_page_token}`)).toEqual({
      tasks: [{ id: ids[2], state: 'SYSTEM_ERROR' }],
    })
    const asBob = new Client({ url: JSON.parse(read(home.folder.endpoint)).url, token: bob.token })
    await expect(asBob.call('job.delete', { jobId: ids[0] })).rejects.toThrow('has no job')
    expect(await bob.ask(`tasks/${ids[0]}`)).toMatchObject({ status_code: 404 })
    await home.call('user.remove', { name: 'cy' })
    expect(await (await tes.addUser('cy')).ask('tasks')).toEqual({ tasks: [] })
    expect(await tes.owner.ask(`tasks/${ids[0]}`)).toMatchObject({ state: 'SYSTEM_ERROR' })
  })

  test('backend parameters choose the site, and unknown ones are dropped with a warning', async () => {
    const resources = { ram_gb: 0.25, backend_parameters: { Peerbatch_Site: 'home', VmSize: 'large' } }
    const task = await completed(tes.owner, { resources, executors: [sh('true')] })
    expect(task.logs[0].metadata.site).toBe('home')
    expect(task.resources.backend_parameters).toEqual({ Peerbatch_Site: 'home' })
    expect(remarksOf(task)).toContain('unsupported: VmSize')
    expect((await ann.ask('service-info')).tesResources_backend_parameters).toContain('peerbatch_site')
  })
})

describe.concurrent('refusals', () => {
  const outside = lab.folder('echo private > file')
  const links = folder('links')
  symlinkSync(outside, join(links, 'out'))
  const input = (url) => ({ inputs: [{ url, path: '/in/x' }] })
  const output = (url, path = '/out/x') => ({ outputs: [{ url, path }] })

  test.each([
    [400, /executors/, { executors: [] }],
    [400, /inputs\[0\].path: .*absolute/, { inputs: [{ content: 'x', path: 'x' }] }],
    [400, /needs a url or content/, { inputs: [{ path: '/x' }] }],
    [400, /would both be/, { inputs: ['a', 'b'].map((content) => ({ content, path: '/x' })) }],
    [400, /path_prefix/, output(`${shared}/x`, '/out/*')],
    [400, /volumes\[0\]: \/proc belongs/, { volumes: ['/proc'] }],
    [400, /inputs\[0\].url: gs:/, input('gs://bucket/x')],
    [400, /unsupported: a/, { resources: { backend_parameters: { a: 'b' }, backend_parameters_strict: true } }],
    [400, /peerbatch_time/, { tags: { peerbatch_time: 'soon' } }],
    [400, /peerbatch_sites is unknown/, { tags: { peerbatch_sites: 'peer' } }],
    [403, /your cap/, { resources: { cpu_cores: 9 } }],
    [403, /tes.paths/, input(`${outside}/file`)],
    [403, /tes.paths/, input(`file://${shared}/%2e%2e/x`)],
    [403, /tes.paths/, input(`${links}/out/file`)],
    [403, /tes.paths/, input(`${lab.dir}/own/bob/x`)],
    [403, /tes.paths/, output(`${links}/out/new/file`)],
    [403, /tes.paths/, { executors: [sh('', { image: `${outside}/file` })] }],
    [403, /site's own folder/, input(home.folder.config)],
    [403, /data.urls/, input(`${web.origin}/closed`)],
    [403, /data.urls/, input('s3://data/opened')],
    [403, /data.urls/, input('s3://data/bob/x')],
    [403, /tes.paths/, output('s3://data/open/x')],
    [403, /tes.paths/, output('s3://data/anna/x')],
    [403, /tes.paths/, output(`${web.origin}/open/x`)],
    [403, /tes.paths/, output(`${web.origin}/drop/ann/../bob/x`)],
    [403, /data.urls/, { executors: [sh('', { image: `${registry.host}/closed/first:1` })] }],
  ])('%i: %s', async (status_code, words, fields) => {
    const answer = await ann.ask('tasks', { executors: [sh('true')], ...fields })
    expect(answer).toEqual({ status_code, msg: expect.stringMatching(words) })
  })

  test('a link within a folder is not followed out of tes.paths', async () => {
    const reading = await ann.run({ ...input(links), executors: [sh('true')] })
    const writing = await ann.run({
      ...output(links, '/x/y'),
      executors: [sh('mkdir -p /x/y/out; touch /x/y/out/new')],
    })
    for (const task of [reading, writing]) {
      expect([task.state, remarksOf(task)]).toEqual([
        'SYSTEM_ERROR',
        expect.stringContaining('leads outside tes.paths'),
      ])
    }
    expect(readdirSync(outside)).toEqual(['file'])
  })

  test.each(['/etc/passwd', '/bin/busybox', '../../../../../../../../etc/passwd', '/in/gone', '../../status'])(
    "an output that is a link to %s, which is none of the task's files, is not written",
    async (target) => {
      const url = join(links, encodeURIComponent(target))
      const inputs = [{ path: '/in/gone', content: 'x' }]
      const task = await ann.run({ inputs, ...output(url), executors: [sh(`rm /in/gone; ln -s ${target} /out/x`)] })
      expect([task.state, existsSync(url)]).toEqual(['SYSTEM_ERROR', false])
    },
  )

  test('a task that never became a job counts against the quota, until it is deleted or past its retention', async () => {
    const settings = `storage: { quota: 1M }\ntes: { paths: [${shared}] }`
    const site = await lab.add('small', { settings })
    const small = await startTes(site)
    const taskWith = (letter) => ({
      inputs: [{ path: '/in/x', content: letter.repeat(700_000) }],
      executors: [sh('', { image: `${shared}/missing.tar` })],
    })
    const { id: jobId } = await small.owner.run(taskWith('a'))
    expect(await small.owner.ask('tasks', taskWith('b'))).toEqual({
      status_code: 507,
      msg: expect.stringContaining('quota'),
    })
    await expect(site.call('job.get', { jobId })).rejects.toThrow('is SYSTEM_ERROR, and never became a job')
    await site.call('job.delete', { jobId })
    await small.owner.run(taskWith('b'))
    await site.node.end()
    writeFileSync(site.folder.config, read(site.folder.config).replace('quota: 1M', 'quota: 1M, retention: 1s'))
    await site.start()
    await vi.waitFor(async () => expect(await small.owner.ask('tasks')).toEqual({ tasks: [] }), PATIENCE_MS)
    await small.owner.create(taskWith('c'))
    small.stop()
    expect(small.faults).toEqual([])
  })

  test('bad requests and tokens', async () => {
    const statusOf = async (client, ...request) => (await client.ask(...request)).status_code ?? 200
    for (const query of ['view=ALL', 'page_size=2048', 'page_token=x', 'state=DONE', 'tag_value=x']) {
      expect(await statusOf(ann, `tasks?${query}`), query).toBe(400)
    }
    expect(await statusOf(ann, 'tasks', '{"executors":')).toBe(400)
    expect([await statusOf(ann, 'tasks/nonesuch'), await statusOf(ann, 'nonesuch')]).toEqual([404, 404])
    expect(await statusOf(tes.clientOf('wrong'), 'tasks')).toBe(401)
    expect(await statusOf(tes.clientOf('', `Basic ${btoa(`anyone:${bob.token}`)}`), 'tasks')).toBe(200)
    const reader = await tes.addUser('reader', { readOnly: true })
    expect([await statusOf(reader, 'tasks'), await statusOf(reader, 'tasks', { executors: [sh('')] })]).toEqual([
      200, 403,
    ])
  })
})

test('for all those tasks, the image was pulled once for the owner and once for the users, and stays only packed', () => {
  const pull = new RegExp(`response completed.*method=GET.*/open/first/blobs/${digestOf(plain.packed[0])}`, 'g')
  expect(registry.said().match(pull)).toHaveLength(2)
  expect(readdirSync(home.folder.images)).toEqual([])
})

test('tasks outlive the node, whether their inputs are being read or their outputs written', async () => {
  const dir = folder('restart')
  const url = web.serve('/open/late', (request, response, count) => count > 0 && served('late')(request, response))
  const slow = web.serve(
    '/drop/ann/slow',
    (request, response, count) => count > 0 && request.resume().on('end', () => response.end()),
  )
  const reading = await ann.create({
    inputs: [{ url, path: '/data/x' }],
    outputs: [{ url: `${dir}/x`, path: '/data/x' }],
    executors: [sh('true')],
  })
  const writing = await ann.create({ outputs: [{ url: slow, path: '/data/x' }], executors: [sh('echo > /data/x')] })
  await expect
    .poll(() => ['/open/late', '/drop/ann/slow'].map((path) => web.askedFor(path).length > 0))
    .toEqual([true, true])
  expect((await ann.ask(`tasks/${writing}`)).state).toBe('RUNNING')
  await home.node.end('SIGKILL')
  await home.start()
  for (const id of [reading, writing]) expect((await ann.ended(id)).state).toBe('COMPLETE')
  expect(read(dir, 'x')).toBe('late')
})

test('a tag that was pushed anew gives the new image', async () => {
  await registry.push('open/first', '1', await buildImage([busyboxMembers()], { env: ['FROM=newer'] }))
  const task = await completed(ann, { executors: [sh('echo $FROM')] })
  expect(task.logs[0].logs[0].stdout).toBe('newer\n')
})

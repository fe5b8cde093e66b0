import { execFileSync } from 'node:child_process'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Locator, Page } from 'playwright-core'
import { describe, expect, test } from 'vitest'
import { Client } from '../../node/app/client/index.ts'
import { Job, only, sha256, sharedFederation } from '../support/shared-testnet.ts'
import { region, sharedBrowser } from './dashboard-page.ts'

const federation = sharedFederation({ cpus: [2, 2] })
const home = federation.site(1)
const host = federation.site(2)
const browser = sharedBrowser()

async function newUser(name: string) {
  const { token } = await home.client.call('user.add', { name })
  const request = (path: string, init = {}) =>
    fetch(`${home.url}/${path}`, { ...init, headers: { authorization: `Bearer ${token}` } })
  return { token, request, client: new Client({ url: home.url, token }) }
}

/** The page must ask nobody but its node, and put the token in no URL. */
async function withPage(token: string, width: number, use: (page: Page) => Promise<void>) {
  const isAllowed = (url: string) => url.startsWith(`${home.url}/`) && !url.split('#')[0].includes(token)
  const { page, close } = await browser.newPage(width, isAllowed)
  try {
    await page.goto(`${home.url}/#token=${token}`)
    await page.getByRole('heading', { name: 'Jobs' }).waitFor()
    await use(page)
  } finally {
    await close()
  }
}

const link = (within: Page | Locator, name: string) => within.getByRole('link', { name, exact: true })
const button = (within: Page | Locator, name: string) => within.getByRole('button', { name, exact: true })
const field = (page: Page, name: string) => page.getByRole('textbox', { name, exact: true })
const shows = (locator: Locator, text: string) => locator.filter({ hasText: text }).waitFor()
const problemsOf = (page: Page, name: string) => page.locator(`#form-${name}-problems`)

async function shownJob(page: Page) {
  await page.waitForURL(/#\/jobs\/\w+$/)
  return new Job(home, page.url().split('/').at(-1))
}

function fileWith(name: string, content: string | Buffer) {
  const path = federation.scratch(name)
  writeFileSync(path, content)
  return path
}

function unpacked(archive: string) {
  const folder = federation.scratch('unpacked')
  mkdirSync(folder)
  execFileSync('tar', ['-xpf', archive, '-C', folder])
  return folder
}

const mouse = (_page: Page) => ({
  press: (target: Locator) => target.click(),
  type: (target: Locator, text: string) => target.fill(text),
})

/** Nothing is clicked or focused for it. */
function keyboard(page: Page) {
  async function tabTo(target: Locator) {
    await target.waitFor()
    const way = () =>
      target.evaluate((element) => {
        const place = element.compareDocumentPosition(element.ownerDocument.activeElement)
        return place === 0 ? undefined : place & element.DOCUMENT_POSITION_FOLLOWING ? 'Shift+Tab' : 'Tab'
      })
    for (let presses = 0, key = await way(); key; presses++, key = await way()) {
      expect(presses).toBeLessThan(50)
      await page.keyboard.press(key)
    }
  }
  return {
    async press(target: Locator) {
      await tabTo(target)
      await page.keyboard.press('Enter')
    },
    async type(target: Locator, text: string) {
      await tabTo(target)
      await page.keyboard.press('Control+A')
      await page.keyboard.insertText(text)
    },
  }
}

describe.concurrent('in a browser', () => {
  test.for([
    ['mouse', mouse, 1200],
    ['keyboard', keyboard, 1200],
    ['narrow', mouse, 360],
  ])(
    '%s: submit a sweep with an input, watch it, open a failure, retry it and download the results',
    async ([name, hands, width]) => {
      const { token } = await newUser(name)
      const [gate, mended] = [federation.gate(), federation.scratch('mended')]
      const fit = `#!/bin/sh\n${gate.wait}\n[ $1 != 9 ] || [ -e ${mended} ] || { echo diverged >&2; exit 3; }\necho "rate;loss" > fit.csv; echo "$1;0,5" >> fit.csv\n`
      await withPage(token, width, async (page) => {
        const { press, type } = hands(page)
        const fits = async () =>
          expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(width)
        await press(link(page, 'New job'))
        await page.locator('main:focus').waitFor()
        await type(field(page, 'Command'), './fit.sh {rate}')
        const chooser = page.waitForEvent('filechooser')
        await press(page.getByLabel('Add files'))
        await (await chooser).setFiles(fileWith('fit.sh', fit))
        await type(field(page, 'Parameters'), 'rate=10,9')
        await type(field(page, 'Memory'), '64')
        await type(field(page, 'Sites'), host.name)
        await press(button(page, 'Submit job'))
        await shows(problemsOf(page, 'memory'), 'is not a size')
        await page.locator('#form-memory:focus').waitFor()
        await fits()
        await type(field(page, 'Memory'), '64M')
        await press(button(page, 'Submit job'))

        const job = await shownJob(page)
        await shows(region(page, 'Progress'), '0 of 2 tasks ended')
        gate.open()
        await shows(page.getByRole('heading', { level: 1 }), 'failed')
        await shows(region(page, 'Tasks'), 'exit code 3')
        await fits()
        await press(link(region(page, 'Tasks'), '1'))
        await shows(page.getByRole('log'), 'diverged')
        await press(link(page, 'fit.sh'))
        writeFileSync(mended, '')
        await press(button(page, 'Retry…'))
        await press(button(page, 'Retry tasks'))
        await shows(page.getByRole('heading', { level: 1 }), 'succeeded')

        await press(link(page, 'Outputs'))
        await press(button(page, '1/fit.csv'))
        await page.getByRole('dialog').getByRole('cell', { name: '0,5', exact: true }).waitFor()
        await press(button(page, 'Close'))
        await fits()
        const saved = async (label: string) =>
          (await Promise.all([page.waitForEvent('download'), press(button(page, label))]))[0]
        const one = await saved('Download 0/fit.csv')
        expect([one.suggestedFilename(), readFileSync(await one.path(), 'utf8')]).toEqual([
          'fit.csv',
          'rate;loss\n10;0,5\n',
        ])
        const all = await saved('Download all')
        expect(all.suggestedFilename()).toBe(`${job.id}.tar`)
        expect(readFileSync(join(unpacked(await all.path()), '1/fit.csv'), 'utf8')).toBe('rate;loss\n9;0,5\n')
      })
    },
  )

  test('Check names a site that does not exist, and a read-only user is offered no change', async ({ expect }) => {
    const { token, client } = await newUser('reader')
    const fields = { command: 'echo hello', sites: `${host.name}, nowhere` }
    const { remarks } = await client.call('form.submit', { fields, dryRun: true })
    expect(remarks).toEqual([expect.stringContaining('no site named nowhere')])

    const spec = { script: 'echo kept > out; exit 1', placement: only(host) }
    await new Job(home, (await client.call('job.submit', { spec })).jobId).ends('failed')
    await home.client.call('user.update', { name: 'reader', readOnly: true })
    await withPage(token, 1200, async (page) => {
      await link(page, 'script').waitFor()
      expect(await page.getByRole('link', { name: /^(Submit|New job)$/ }).count()).toBe(0)
      await link(page, 'script').click()
      await link(page, 'Outputs').click()
      const [saved] = await Promise.all([page.waitForEvent('download'), button(page, 'Download out').click()])
      expect(readFileSync(await saved.path(), 'utf8')).toBe('kept\n')
      expect(await page.getByText(/Retry|Run again/).count()).toBe(0)
    })
  })

  test('a job runs again with changes and its earlier inputs, and shows no secret', async ({ expect }) => {
    const { token } = await newUser('again')
    await withPage(token, 1200, async (page) => {
      const styleOf = (control) =>
        control.evaluate((element) => {
          const { border, padding, backgroundColor, color } =
            element.ownerDocument.defaultView.getComputedStyle(element)
          return { border, padding, backgroundColor, color }
        })
      const linkStyle = await styleOf(link(page, 'New job'))
      await link(page, 'New job').click()
      expect(linkStyle).toEqual(await styleOf(page.locator('button.primary')))
      await page.getByRole('radio', { name: 'Script' }).check()
      const script =
        '#!/bin/sh\r\n#SBATCH --time=5\r\necho "$(cat data) $PEERBATCH_PARAM_N $(printf $KEY | wc -c)" > out\r\n'
      await page.getByLabel('Load a file').setInputFiles(fileWith('run.sbatch', script))
      await page.getByLabel('Add files').setInputFiles(fileWith('data', 'kept'))
      await field(page, 'Parameters').fill('n=1')
      await page.getByText('Outputs, variables, secrets').click()
      await field(page, 'Secrets').fill('KEY')
      await shows(region(page, 'Inputs'), '4 B')
      await expect.poll(() => field(page, 'Script').inputValue()).toContain('SBATCH')
      await page.reload()
      await page.getByLabel('Value of KEY').fill('opensesame')
      await button(page, 'Submit job').click()
      await (await shownJob(page)).ends()
      await link(page, 'Submitted').click()
      await shows(region(page, 'Script'), '#SBATCH --time=5')
      await shows(region(page, 'Settings'), 'at most 5m')
      expect(await page.evaluate('document.body.textContent + JSON.stringify(sessionStorage)')).not.toContain('sesame')

      const uploads = []
      page.on('request', (request) => request.url().endsWith('/blobs') && uploads.push(request))
      await link(page, 'Run again with changes').click()
      expect(await field(page, 'Parameters').inputValue()).toBe('n=1')
      await field(page, 'Parameters').fill('n=10,9,1e2')
      await button(page, 'Submit job').click()
      await shows(problemsOf(page, 'secrets'), 'give the value of KEY')
      await page.getByLabel('Value of KEY').fill('another')
      await button(page, 'Submit job').click()
      const second = await shownJob(page)
      await second.ends()
      expect(await second.outputs()).toContainEqual(
        expect.objectContaining({ path: 'out', sha256: sha256('kept 10 7\n') }),
      )
      expect(uploads).toEqual([])

      await link(region(page, 'Tasks'), 'n').click()
      await shows(region(page, 'Tasks').locator('tbody tr:first-child td:nth-child(2)'), '9')
      await link(region(page, 'Tasks'), 'n').click()
      await shows(region(page, 'Tasks').locator('tbody tr:first-child td:nth-child(2)'), '1e2')
    })
  })

  test("a task's web pages and pictures are shown, and never run", async ({ expect }) => {
    const markup = '<script>alert(1)</script><img src=x onerror=alert(2)>'
    const svg =
      '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30" onload="alert(3)"><script>alert(4)</script></svg>'
    const job = await home.run({
      script: `echo '${markup}' | tee page.html fake.png '<b>.csv'; echo '${svg}' > plot.svg`,
    })
    await withPage(federation.testnet.sites[0].token, 1200, async (page) => {
      await page.goto(`${home.url}/#/jobs/${job.id}/outputs`)
      for (const name of ['page.html', 'fake.png', '<b>.csv']) {
        await button(page, name).click()
        await shows(region(page, 'Content'), markup)
        await page.keyboard.press('Escape')
      }
      await button(page, 'plot.svg').click()
      const picture = region(page, 'Content').locator('img[src^="data:"]')
      await expect.poll(() => picture.evaluate((image) => image.naturalWidth)).toBe(40)
    })
  })
})

describe.concurrent('over HTTP', () => {
  test('the archive and the list of files have what `fetch` writes', async () => {
    const make = `mkdir -p deep/er empty; echo $PEERBATCH_TASK_INDEX > deep/er/${'long'.repeat(40)}é; : > none; chmod 700 none; ln -s deep/er link`
    const steps = { make: { script: make, array: '1-2' }, quiet: { command: ['true'] }, last: { script: 'echo > z' } }
    const job = await home.run({ steps, placement: only(home) })
    const fetched = federation.scratch('fetched')
    await home.cli('fetch', job.id, '--to', fetched)
    const headers = { authorization: `Bearer ${federation.testnet.sites[0].token}` }
    const response = await fetch(`${home.url}/jobs/${job.id}/outputs.tar`, { headers })
    const folder = unpacked(fileWith('all.tar', Buffer.from(await response.arrayBuffer())))
    const find = (cwd: string, ...tests: string[]) =>
      execFileSync('find', tests, { cwd, encoding: 'utf8' }).trim().split('\n').sort()
    const described = (cwd: string) => find(cwd, '-mindepth', '3', '-printf', '%P %y %m %l %Ts\n')
    expect(described(folder)).toEqual(described(fetched))
    execFileSync('diff', ['-r', folder, fetched])

    const listed = []
    for (let cursor: string | undefined; cursor !== null; ) {
      const page = await home.client.call('job.files', { jobId: job.id, limit: 3, cursor })
      listed.push(...page.files.map(({ path }) => path))
      cursor = page.nextCursor
    }
    expect(listed.sort()).toEqual(find(fetched, '-type', 'f', '-printf', '%P\n'))
    const { files } = await home.client.call('job.files', { jobId: job.id, step: 'make', index: 1 })
    expect(files.map(({ path }) => path).sort()).toEqual(listed.filter((path) => path.startsWith('make/1/')))
  })

  test("a ticket is good for one download of one path, with its user's rights", async () => {
    const [ada, bob] = [await newUser('ada'), await newUser('bob')]
    const { sha256: hash } = await (await ada.request('blobs', { method: 'POST', body: '<html>' })).json()
    const ticket = async (user, path = `blobs/${hash}`) =>
      `${home.url}/${(await (await user.request(`tickets/${path}`, { method: 'POST' })).json()).url}`
    const url = await ticket(ada)
    expect((await fetch(url.replace(`blobs/${hash}`, 'metrics'))).status).toBe(401)
    expect((await fetch(url, { method: 'PUT', body: '<html>' })).status).toBe(401)
    const response = await fetch(url)
    expect([await response.text(), response.headers.get('content-disposition')]).toEqual(['<html>', 'attachment'])
    expect((await fetch(url)).status).toBe(401)
    expect((await fetch(await ticket(bob))).status).toBe(404)
    await expect(bob.client.call('blob.preview', { sha256: hash })).rejects.toThrow('you have no file')
    await expect(bob.client.call('form.read', { field: 'script', name: 'a', sha256: hash })).rejects.toThrow(
      'you have no file',
    )
    const stolen = await bob.client.call('form.submit', {
      fields: { command: 'true' },
      uploads: [{ path: 'a', sha256: hash }],
    })
    expect(stolen.problems).toEqual([{ field: 'inputs', message: expect.stringContaining('has not been uploaded') }])

    const { jobId } = await ada.client.call('form.submit', { fields: { command: 'true' } })
    expect((await fetch(await ticket(bob, `jobs/${jobId}/outputs.tar`))).status).toBe(404)
    await expect(home.client.call('form.fill', { jobId })).rejects.toThrow('only they can run it again')
    const unused = await ticket(ada)
    await home.client.call('user.remove', { name: 'ada' })
    expect((await fetch(unused)).status).toBe(401)
  })

  test("a shell's variables are not shown, and stay at home when their script runs again", async () => {
    const script = { script: '#!/bin/sh\ntrue', batchScript: { system: 'slurm', stdout: '/dev/null' } }
    const { id: jobId } = await home.run({ ...script, workdir: federation.testnet.dir, env: { AWS_KEY: 'private' } })
    const [shown, form] = [
      await home.client.call('job.submitted', { jobId }),
      await home.client.call('form.fill', { jobId }),
    ]
    expect(shown.variables).toEqual({ AWS_KEY: null })
    expect(JSON.stringify([shown, form])).not.toContain('private')
    const problemsWith = async (changes, withoutSettings = []) => {
      const earlier = { job: jobId, withoutSettings }
      return (await home.client.call('form.submit', { fields: { ...form.fields, ...changes }, earlier, dryRun: true }))
        .problems
    }
    expect(await problemsWith({})).toEqual([])
    expect(await problemsWith({ workdir: '' })).toMatchObject([
      { message: expect.stringContaining("your shell's variables") },
    ])
    expect(await problemsWith({ workdir: '' }, ['env', 'batchScript'])).toEqual([])
  })

  test('tasks are sorted over all pages, numbers as numbers', async () => {
    const sweep = {
      rate: ['10', 'run10', '9', '', '1e-3', 'run9', '-2'],
      seed: Array.from({ length: 1_000 }, (_, at) => at),
    }
    const job = await home.submit({ command: ['true'], sweep, resources: { cpus: 999 } })
    const page = async (sort, cursor?) =>
      (await home.client.call('job.tasks', { jobId: job.id, sort, limit: 2, cursor })).tasks
    const rates = (descending) =>
      Promise.all(
        sweep.rate.map(
          async (_, at) =>
            (await page({ by: 'parameter', parameter: 'rate', descending }, `${1_000 * at}`))[0].parameters.rate,
        ),
      )
    expect(await rates(false)).toEqual(['-2', '1e-3', '9', '10', 'run9', 'run10', ''])
    expect(await rates(true)).toEqual(['run10', 'run9', '10', '9', '1e-3', '-2', ''])
    expect(await page({ by: 'parameter', parameter: 'seed', descending: true })).toMatchObject([
      { index: 999 },
      { index: 1_999 },
    ])
    await job.cancel()

    const mixed = await home.run({ command: ['sh', '-c', 'exit {code}'], sweep: { code: [0, 1, 0] } }, 'failed')
    for (const by of ['state', 'site', 'attempts', 'runSeconds', 'cpuSeconds', 'peakMemoryMiB']) {
      const { tasks } = await home.client.call('job.tasks', { jobId: mixed.id, sort: { by } })
      const values = tasks.flatMap((task) => task[by] ?? [])
      expect(values, by).toEqual(values.toSorted((a, b) => Number(a > b) - Number(a < b)))
    }
  })
})

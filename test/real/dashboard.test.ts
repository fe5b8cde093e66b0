import { randomBytes } from 'node:crypto'
import type { Locator, Page, Request } from 'playwright-core'
import { expect, onTestFinished, test } from 'vitest'
import { Client } from '../../node/app/client/index.ts'
import '../../node/base/polyfill.ts'
import { RPC_ERROR } from '../../protocols/rpc-errors.ts'
import { only, sharedFederation } from '../support/shared-testnet.ts'
import { region, sharedBrowser } from './dashboard-page.ts'

const MARKUP = '<img src=x onerror=alert(1)><script>alert(2)</script>&amp;'

const federation = sharedFederation({ cpus: [1, 2], cloud: true, links: { bytesPerSecond: 500_000 } })
const home = federation.site(1)
const host = federation.site(2)
const browser = sharedBrowser()

/** The page must ask nobody but its node. */
async function open(url: string, width = 1200) {
  const { page, close } = await browser.newPage(width, (asked) => asked.startsWith(`${home.url}/`))
  onTestFinished(close)
  await page.goto(url)
  return page
}

const ownersToken = () => federation.testnet.sites[0].token
const signedIn = (width?: number) => open(`${home.url}/#token=${ownersToken()}`, width)
const viewing = async (view: string, width?: number) => {
  const page = await signedIn(width)
  await shows(page.getByRole('banner'), 'owner')
  await page.goto(`${home.url}/#/${view}`)
  return page
}
const follow = (within: Page | Locator, name: string) => within.getByRole('link', { name, exact: true }).click()
const shows = (locator: Locator, text: string) => expect.poll(() => locator.textContent()).toContain(text)

async function tabTo(page: Page, target: Locator) {
  await target.waitFor()
  for (let presses = 0; !(await target.evaluate((element) => element.matches(':focus'))); presses++) {
    expect(presses).toBeLessThan(50)
    await page.keyboard.press('Tab')
  }
}

async function press(page: Page, button: string | RegExp) {
  await tabTo(page, page.getByRole('button', { name: button, exact: true }))
  await page.keyboard.press('Enter')
}

/** Neither the page nor any table must be scrolled sideways. */
async function expectToFit(page: Page) {
  const overflowing = (all: Element[]) => all.filter((one) => one.scrollWidth > one.clientWidth).length
  expect(await page.locator('html, .table').evaluateAll(overflowing)).toBe(0)
}

const isCallOf = (method: string, request: Request) => request.postDataJSON()?.method === method

test('sign in, watch a job progress at a peer, read its log as it grows, and cancel it', async () => {
  const page = await open(home.url)
  await page.getByLabel('Token').fill('not-a-token')
  await page.keyboard.press('Enter')
  await shows(page.getByRole('alert'), 'does not know that token')
  await page.getByLabel('Token').fill(` ${ownersToken()} `)
  await page.getByRole('button', { name: 'Sign in' }).click()
  await shows(page.getByRole('main'), 'No jobs yet')

  const [first, second, never] = [federation.gate(), federation.gate(), federation.gate()]
  const script = `${first.wait}; [ $PEERBATCH_TASK_INDEX = 3 ] || exit 0; echo begun; ${second.wait}; echo more; ${never.wait}`
  const job = await home.submit({ name: 'survey', script, array: '1-3', deadline: '1h', placement: only(host) })
  await follow(page, 'survey')
  await shows(region(page, 'Progress'), '2 running')
  await shows(region(page, 'Expected finish'), 'Deadline')
  first.open()
  await shows(region(page, 'Progress'), '2 of 3 tasks ended')
  await expect.poll(() => page.locator('.run.succeeded').count()).toBe(2)
  await shows(region(page, 'Timeline'), host.name)
  await shows(region(page, 'Sites'), 'Objective: how many of the tasks a site should run')
  await shows(region(page, 'Spent on rented instances'), 'No budget')

  await follow(region(page, 'Tasks'), '3')
  await shows(page.getByRole('log'), 'begun')
  second.open()
  await expect.poll(() => page.getByRole('log').textContent()).toBe('begun\nmore\n')

  await page.goBack()
  await page.getByRole('button', { name: 'Cancel…' }).click()
  await page.getByRole('button', { name: 'Cancel job' }).click()
  await shows(page.getByRole('heading', { level: 1 }), 'cancelled')
  expect(await job.status()).toMatchObject({ state: 'cancelled', counts: { succeeded: 2, cancelled: 1 } })

  await follow(page, 'Lending')
  await shows(region(page, 'Hours by site and user'), `Borrowed from ${host.name}`)
  await shows(region(page, 'Borrowed'), 'run at other sites')
  await shows(region(page, 'Hours by site and user'), 'A CPU hour is one CPU reserved for one hour')
  await follow(page, 'Federation')
  await shows(region(page, 'Sites'), `${host.name}direct`)
})

test('names, parameters, logs and guests that look like markup are shown as text, and fit a narrow screen', async () => {
  const name = `${MARKUP}${'w'.repeat(120)}`
  const job = await home.run({ name, command: ['echo', '{text}'], sweep: { text: [MARKUP, 'long '.repeat(2_000)] } })
  const gate = federation.gate()
  const guest = await host.submit({ script: `: '${MARKUP}'; ${gate.wait}`, placement: only(home) })
  const page = await signedIn(360)
  const isPlainAndFits = async () => {
    expect(await page.locator('main :is(img, script)').count()).toBe(0)
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(360)
  }

  await shows(page.getByRole('table'), job.id)
  await isPlainAndFits()
  await follow(page, name)
  await shows(region(page, 'Tasks'), MARKUP)
  await shows(page.getByRole('heading', { level: 1 }), name)
  expect((await region(page, 'Tasks').textContent()).length).toBeLessThan(1_000)
  await isPlainAndFits()
  await follow(region(page, 'Tasks'), '0')
  await shows(page.getByRole('log'), MARKUP)
  await isPlainAndFits()
  await follow(page, 'Lending')
  await shows(region(page, 'Guests here now'), MARKUP)
  await isPlainAndFits()
  gate.open()
  await guest.ends()
})

test('a failed task is retried by keyboard alone, after a mistake in the form', async () => {
  const mended = federation.scratch('mended')
  const job = await home.run(
    { name: 'fragile', script: `test -e '${mended}' || { touch '${mended}'; exit 3; }`, placement: only(home) },
    'failed',
  )
  const page = await signedIn()
  await tabTo(page, page.getByRole('link', { name: 'fragile' }))
  await page.keyboard.press('Enter')
  await tabTo(page, page.getByRole('button', { name: 'Retry…' }))
  await page.keyboard.press('Enter')
  await page.keyboard.type('90\n')
  await shows(page.getByRole('dialog').getByRole('alert'), 'ambiguous')
  await page.keyboard.type('m\n')
  await shows(page.getByRole('heading', { level: 1 }), 'succeeded')
  await job.ends()

  await tabTo(page, region(page, 'Tasks').getByRole('link', { name: '0' }))
  await page.keyboard.press('Enter')
  await shows(region(page, 'Ended attempts'), 'exit code 3')
})

test('a million tasks are shown a page at a time, and any one can be opened', async () => {
  const job = await home.submit({
    name: 'million',
    command: ['true'],
    array: '1-1000000',
    requires: { labels: { no: 'site' } },
  })
  const page = await signedIn()
  await follow(page, 'million')
  await shows(region(page, 'Progress'), 'of 1,000,000 tasks')
  await follow(page, 'Next')
  await region(page, 'Tasks').getByRole('link', { name: '40', exact: true }).waitFor()
  expect(await page.locator('*').count()).toBeLessThan(1_000)
  await page.getByLabel('Go to task').fill('999999')
  await page.keyboard.press('Enter')
  await shows(page.getByRole('heading', { level: 1 }), 'Task 999999')
  await shows(page.getByRole('main'), 'no known site can run it')
  await job.cancel()
})

test("a user's link signs them in to their own jobs, through a restart, until their token is replaced", async () => {
  await home.run({ command: ['true'] })
  const { token } = await home.client.call('user.add', { name: 'ada' })
  const page = await open((await home.cli('dashboard', '--url', home.url, '--token', token)).stdout.trim())
  await shows(page.getByRole('main'), 'No jobs yet')
  expect(page.url()).not.toContain(token)
  await page.reload()
  await shows(page.getByRole('banner'), 'ada')

  await home.stop()
  await shows(page.getByRole('alert'), 'does not answer')
  await home.start()
  await page.getByRole('alert').waitFor({ state: 'detached' })

  await home.client.call('user.token', { name: 'ada' })
  await page.getByLabel('Token').waitFor()
  expect(await page.evaluate('sessionStorage.length + localStorage.length')).toBe(0)
})

test('an old link leaves the good token in place, and signing out reaches every tab', async () => {
  const page = await signedIn()
  await shows(page.getByRole('banner'), 'owner')
  await page.goto(`${home.url}/#token=replaced-long-ago`)
  await shows(page.getByRole('main'), 'You are signed in as you were before')
  await page.reload()
  await shows(page.getByRole('banner'), 'owner')

  const [lasting, away] = [await page.context().newPage(), await page.context().newPage()]
  await away.goto(`${home.url}/#token=${ownersToken()}`)
  await shows(away.getByRole('banner'), 'owner')
  await away.goto(`${home.url}/icon.svg`)
  await lasting.goto(home.url)
  await lasting.getByLabel('Stay signed in').check()
  await lasting.getByLabel('Token').fill(ownersToken())
  await lasting.keyboard.press('Enter')
  await shows(lasting.getByRole('banner'), 'owner')
  const fresh = await page.context().newPage()
  await fresh.goto(`${home.url}/#token=replaced-long-ago`)
  await shows(fresh.getByRole('banner'), 'owner')

  await page.getByRole('button', { name: 'Sign out' }).click()
  await away.goBack()
  for (const tab of [page, lasting, fresh, away]) await tab.getByLabel('Token').waitFor()
  await lasting.reload()
  await lasting.getByLabel('Token').waitFor()
})

test('a slow or busy node leaves the figures on the page, which says how old they are and asks again soon', async () => {
  const job = await home.run({ command: ['true'], placement: only(home) })
  const page = await open(home.url)
  // Only from then on does the page follow a link.
  await page.locator('input:focus').waitFor()
  await page.clock.install()
  await page.goto(`${home.url}/#token=${ownersToken()}`)
  await page.locator(`a[href$="${job.id}"]`).waitFor()
  const late = page.getByRole('status').filter({ hasText: 'Some figures are from' })

  const [asked, answer] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()]
  await page.route('**/rpc', async (route) => {
    if (isCallOf('job.list', route.request()) && route.request().postDataJSON().params.state) {
      asked.resolve()
      await answer.promise
    }
    await route.continue()
  })
  // A new filter forgets how long the last answer took. Two slow ones in a row would earn a longer rest.
  await follow(page, 'Succeeded')
  await asked.promise
  await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 5_000)
  await late.waitFor()
  answer.resolve()
  await late.waitFor({ state: 'detached' })
  await Promise.all([page.waitForRequest((request) => isCallOf('job.list', request)), page.clock.runFor(1_500)])
  await page.clock.resume()

  await page.locator(`a[href$="${job.id}"]`).click()
  await page.locator('.run.succeeded').waitFor()
  const busy = { json: { error: { code: RPC_ERROR.busy, message: 'busy' } } }
  await page.route('**/rpc', (route) =>
    isCallOf('job.timeline', route.request()) ? route.fulfill(busy) : route.continue(),
  )
  await page.clock.fastForward(10_000)
  await late.waitFor()
  expect(await page.locator('.run.succeeded').count()).toBe(1)
})

test('a failed task shows its cause, and a retry that asks for too much is corrected', async () => {
  const [mended, gate] = [federation.scratch('mended'), federation.gate()]
  const script = `test -e '${mended}' || { touch '${mended}'; echo loading; echo no such column >&2; exit 3; }; ${gate.wait}`
  const job = await home.run({ script, resources: { memory: '100M' }, placement: only(home) }, 'failed')
  const page = await viewing(`jobs/${job.id}/tasks/0`, 360)
  await shows(page.getByRole('log'), 'no such column')
  await shows(region(page, 'Peak memory'), 'The job asks for 100 MiB')
  await shows(region(page, 'CPU time'), 'the job asks for 1')
  await page.getByRole('link', { name: 'stdout' }).click()
  await shows(page.getByRole('log'), 'loading')

  await page.goto(`${home.url}/#/jobs/${job.id}`)
  const endShown = () => region(page, 'Ended').locator('time').getAttribute('datetime')
  const firstEnd = await endShown()
  await press(page, 'Retry…')
  await page.keyboard.press('Tab')
  await page.keyboard.type('800G\n')
  await shows(page.getByRole('main'), 'no machine with 800 GiB')
  await shows(region(page, 'Expected finish'), 'Not known yet')
  await press(page, 'Change request…')
  await expectToFit(page)
  await page.keyboard.press('Tab')
  await page.keyboard.type('200M\n')
  await shows(page.getByRole('heading', { level: 1 }), 'running')
  gate.open()
  const { endedAt } = await job.ends()
  expect(await endShown()).toBe(endedAt)
  expect(endedAt).not.toBe(firstEnd)
})

test('a running sweep loses its expected end when a retry leaves tasks that no site can run', async () => {
  const gate = federation.gate()
  const script = `case $PEERBATCH_TASK_INDEX in 1) sleep 0.2;; 2) exit 1;; *) ${gate.wait};; esac`
  const job = await home.submit({ script, array: '1-20', placement: only(host) })
  await job.reaches({ succeeded: 1, failed: 1, running: 2 })
  const page = await viewing(`jobs/${job.id}`)
  await region(page, 'Expected finish').locator('time').waitFor()
  await home.client.call('job.retry', { jobId: job.id, resources: { memory: '800G' } })
  await shows(region(page, 'Expected finish'), 'Not known yet')
  await job.cancel()
})

test('long names wrap between their parts, and push no column out of sight', async () => {
  const name = 'replication_cohort_with_imputed_variants_and_sensitivity'
  const steps = { [name]: { command: ['true'] }, next: { command: ['true'], needs: [name] } }
  const job = await home.run({ name: `${name}_${name}`, steps, placement: only(home) })
  const page = await viewing(`jobs/${job.id}`)
  await shows(region(page, 'Steps'), name)
  await shows(region(page, 'Tasks'), name)
  const brokenWords = (names: Element[]) =>
    names
      .flatMap((one) => [...one.childNodes])
      .filter((part) => {
        const range = new Range()
        range.selectNodeContents(part)
        return range.getClientRects().length > 1
      }).length
  for (const width of [1200, 920, 360]) {
    await page.setViewportSize({ width, height: 800 })
    await expectToFit(page)
    expect(await page.locator('h1 bdi, [aria-label=Steps] bdi').evaluateAll(brokenWords), `at ${width}`).toBe(0)
  }
})

test('a launch that the provider refused, and an instance that died, show their causes', async () => {
  const { cloud } = federation.testnet
  await cloud.inject({ kind: 'no-capacity', times: 1 })
  await cloud.inject({ kind: 'dies-pending', reason: 'Server.InternalError' })
  const job = await home.submit({ command: ['true'], resources: { cpus: 4, time: '5m' }, budgetUsd: 1 })
  const page = await viewing('cloud', 360)
  await shows(region(page, 'Latest failed launches'), 'InsufficientInstanceCapacity')
  await shows(region(page, 'Latest failed launches'), 'Server.InternalError')
  await job.cancel()
  await shows(region(page, 'Committed'), 'Set aside for')
  await expectToFit(page)
})

test('the owner stops, bars and allows a guest, drains and resumes, by keyboard in a narrow window', async () => {
  const guest = await host.submit({ command: ['sleep', '600'], placement: only(home) })
  const page = await viewing('lending', 360)
  const guests = () => home.client.call('guest.list', {})
  await press(page, `Stop ${guest.id}…`)
  await press(page, 'Stop the job here')
  await shows(region(page, 'Barred and stopped'), `job ${guest.id}`)
  await shows(region(page, 'Guests here now'), 'No other site has tasks here')
  await guest.cancel()

  await press(page, 'Bar a site or user…')
  await page.keyboard.type('site-\n')
  await shows(page.getByRole('dialog').getByRole('alert'), 'site-')
  await page.keyboard.type('2\n')
  await shows(region(page, 'Barred and stopped'), 'every job of this site')
  await expectToFit(page)
  await press(page, `Allow ${host.name}…`)
  await press(page, 'Allow')
  await expect.poll(guests).toMatchObject({ barred: [], stopped: [] })

  await press(page, 'Drain…')
  await page.keyboard.press('Tab')
  await page.keyboard.type(' ')
  await press(page, 'Drain the site')
  await shows(region(page, 'Guests here now'), 'drained of all tasks')
  await press(page, 'Resume…')
  await press(page, 'Resume')
  await expect.poll(guests).toMatchObject({ drained: null, lends: true })
})

test("a task's checkpoint is shown, and a slice that its site ended is no failure", async () => {
  const script = 'test -e state || printf 12345 > state; echo saved; sleep 600'
  const job = await home.submit({ script, checkpoint: { paths: ['state'] }, placement: only(home) })
  await expect.poll(() => job.log()).toBe('saved\n')
  const page = await viewing(`jobs/${job.id}`)
  await shows(region(page, 'Checkpoints'), 'none yet')
  await home.client.call('site.drain', { all: true })
  await shows(region(page, 'Checkpoints'), '5 B')
  await home.client.call('site.resume', {})
  await page.locator('.run.stopped').waitFor()
  await follow(region(page, 'Checkpoints'), 'Task 0')
  await shows(region(page, 'Latest checkpoint'), '5 B in 1 file')
  await shows(region(page, 'Ended attempts'), 'moved')
  await job.cancel()
})

test('inputs and outputs are shown on their way, at both ends, and to no other user', async () => {
  // The link would need two minutes for either.
  const inputs = [await home.upload('data', randomBytes(64 * 2 ** 20))]
  const returning = await home.submit({ script: 'head -c 64M /dev/urandom > result', placement: only(host) })
  await returning.reaches({ running: 1 })
  const sending = await home.submit({ command: ['true'], inputs, placement: only(host) })
  const page = await viewing(`jobs/${sending.id}`, 360)
  await expect.poll(() => region(page, 'Transfers').textContent()).toMatch(/Inputs to site-2[\d.]+ [KM]iB of 64 MiB/)
  expect(await region(page, 'Transfers').textContent()).not.toContain('Outputs from')
  await follow(page, 'Federation')
  await shows(region(page, 'Transfers'), `Outputs from ${host.name}`)
  await shows(region(page, 'Sites'), 'bit/s')
  await expectToFit(page)

  expect((await host.client.call('transfer.list', {})).transfers).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ jobId: null, kind: 'inputs', direction: 'in', site: home.name }),
      expect.objectContaining({ jobId: null, kind: 'outputs', direction: 'out', site: home.name }),
    ]),
  )
  const { token } = await home.client.call('user.add', { name: 'eve' })
  expect(await new Client({ url: home.url, token }).call('transfer.list', {})).toEqual({ transfers: [] })
  await Promise.all([sending.cancel(), returning.cancel()])
})

test('a task at a silent host is shown as in doubt', async () => {
  await home.meet(host)
  const job = await home.submit({ command: ['sleep', '600'], whenUnreachable: 'wait', placement: only(host) })
  await job.reaches({ running: 1 })
  await host.kill()
  onTestFinished(() => host.start())
  const page = await signedIn()
  await page.locator(`a[href$="${job.id}"]`).click()
  await shows(page.getByRole('heading', { level: 1 }), 'running?')
  await shows(region(page, 'Tasks'), 'site-2 has been silent since')
  await job.cancel()
  await shows(page.getByRole('heading', { level: 1 }), 'cancelled?')
  await shows(page.getByRole('main'), 'cancel not confirmed for 1 task')
  // The host has not said how the attempt ended, and the timeline keeps it all the same.
  await expect.poll(() => page.locator('.run.cancelled').count()).toBe(1)
})

import type { Browser, Locator, Page } from 'playwright-core'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { launchBrowser } from '../support/browser.ts'
import { PATIENCE_MS } from '../support/patience.ts'
import { only, sharedFederation } from '../support/shared-testnet.ts'

const MARKUP = '<img src=x onerror=alert(1)><script>alert(2)</script>&amp;'

const federation = sharedFederation({ cpus: [1, 2] })
const home = federation.site(1)
const host = federation.site(2)

let browser: Browser
beforeAll(async () => {
  browser = await launchBrowser()
})
afterAll(() => browser?.close())

/** Whatever the test does, the page must raise no error, break no rule of its policy, and ask nobody but its node. */
async function open(url: string, width = 1200) {
  const page = await browser.newPage({ viewport: { width, height: 800 } })
  page.setDefaultTimeout(PATIENCE_MS)
  const trouble: string[] = []
  page.on('pageerror', (error) => trouble.push(String(error)))
  page.on('dialog', (dialog) => trouble.push(dialog.message()))
  page.on('console', (line) => /Content.Security.Policy|Trusted/i.test(line.text()) && trouble.push(line.text()))
  page.on('request', (request) => request.url().startsWith(`${home.url}/`) || trouble.push(request.url()))
  onTestFinished(async () => {
    await page.close()
    expect(trouble).toEqual([])
  })
  await page.goto(url)
  return page
}

const ownersToken = () => federation.testnet.sites[0].token
const signedIn = (width?: number) => open(`${home.url}/#token=${ownersToken()}`, width)
const region = (page: Page, name: string) => page.getByRole('region', { name, exact: true })
const follow = (within: Page | Locator, name: string) => within.getByRole('link', { name, exact: true }).click()
const shows = (locator: Locator, text: string) => expect.poll(() => locator.textContent()).toContain(text)

async function tabTo(page: Page, target: Locator) {
  await target.waitFor()
  for (let presses = 0; !(await target.evaluate((element) => element.matches(':focus'))); presses++) {
    expect(presses).toBeLessThan(50)
    await page.keyboard.press('Tab')
  }
}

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
  await shows(region(page, 'Tasks'), `text=${MARKUP}`)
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
})

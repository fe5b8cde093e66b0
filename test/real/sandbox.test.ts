/** What of its machine a guest gets: settings, keys, CPUs and GPUs, and on machines unlike this one. Needs root and two CPUs. */
import { execFileSync } from 'node:child_process'
import { chmodSync, mkdirSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import koffi from 'koffi'
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import { scratchFolder } from '../node/runners/test-runner.ts'
import { MODES, SECRET, startSite } from '../support/isolated-site.ts'
import { peerbatch } from '../support/testnet.ts'

const SANDBOXES = MODES.slice(0, 2)
const OWN_CPUS = "sed -n 's/^Cpus_allowed_list:\\s*//p' /proc/$$/status"

/** Puts these shell scripts first on the PATH, for the rest of the test. */
function standIns(programs: Record<string, string>) {
  const dir = scratchFolder()
  chmodSync(dir, 0o755)
  for (const [name, text] of Object.entries(programs))
    writeFileSync(join(dir, name), `#!/bin/sh\n${text}\n`, { mode: 0o755 })
  vi.stubEnv('PATH', `${dir}:${process.env.PATH}`)
  onTestFinished(() => void vi.unstubAllEnvs())
}

/** As a login does: this process, and so every worker that it starts, gets a session keyring with a key in it. */
beforeAll(() => {
  koffi.load('libkeyutils.so.1').func('int keyctl_join_session_keyring(const char *)')(null)
  execFileSync('keyctl', ['add', 'user', 'ticket', SECRET, '@s'])
})

describe.each(SANDBOXES)('under $name, a guest', (mode) => {
  test('sees of /etc and /opt only what programs need, and what the site shows', async () => {
    const { site, guest, run } = await startSite(mode)
    const script = `ls -d /opt /etc/fstab /etc/apt /etc/shadow /etc/slurm
      awk 'BEGIN { print "awk" }'; getent hosts localhost > /dev/null && echo hosts; date +%Y > /dev/null && echo date`
    expect(site.text((await run(script)).stdout)).toBe('awk\nhosts\ndate\n')
    const launch = guest('ls -d /etc/apt')
    launch.isolation = { ...launch.isolation, paths: ['/etc/apt'] }
    expect(site.text((await site.run(launch)).stdout)).toBe('/etc/apt\n')
  })

  test("reads no file that only the node's account can, though the site shows its folder", async () => {
    const { site, at, run } = await startSite(mode)
    await run('true')
    const make = `mkdir -m 700 closed; mkdir -p deep/er; umask 077; chmod 755 deep deep/er
      for file in token 'deep/er/a "b' closed/open; do echo ${SECRET} > "$file"; done; chmod 644 closed/open
      mkdir -m 755 odd; echo ${SECRET} > "odd/$(printf '\\377')"; ln -s token link
      chown -R --reference=site token deep closed odd`
    execFileSync('sh', ['-ec', make], { cwd: at('opt') })
    const read = async () =>
      site.text((await run(`cd ${at('opt')}; cat public token link deep/er/* closed/open odd/*`)).stdout)
    // Files that are newer than the last search are found by the next.
    await expect.poll(read, { interval: 500 }).toBe('public')
  })

  test('makes no user namespace, and has a /dev/shm, with what bubblewrap 0.4 offers', async () => {
    const newer = '--chmod --perms --size --clearenv --disable-userns --assert-userns-disabled --add-seccomp-fd --argv0'
    const refusing = `for word; do case " ${newer} " in *" $word "*) echo "bwrap: Unknown option $word" >&2; exit 1; esac; done`
    standIns({ bwrap: `${refusing}\nexec /usr/bin/bwrap "$@"` })
    const { site, run } = await startSite(mode)
    const outcome = await run('echo shared > /dev/shm/file; cat /dev/shm/file; ! unshare --user true')
    expect([outcome.reason, site.text(outcome.stdout)]).toEqual([undefined, 'shared\n'])
  })
})

describe.each(MODES)('under $name, a guest', (mode) => {
  test("cannot reach the keyring of the node's login", async () => {
    const { site, run } = await startSite(mode)
    const script = 'keyctl print %user:ticket; grep -c ticket /proc/keys'
    expect(site.text((await site.run({ script })).stdout)).toBe(`${SECRET}\n1\n`)
    const outcome = await run(script)
    expect(site.text(outcome.stdout)).toMatch(/^(0\n)?$/)
    expect(site.text(outcome.stderr)).not.toContain('Joined')
  })

  test('keeps to the one CPU that it asked for, and its neighbour gets another', async () => {
    const { site, run, neighbour } = await startSite(mode)
    const other = await neighbour(OWN_CPUS)
    // A sandbox ignores the wish for more CPUs. Without one, the task is soon moved back.
    const settle = mode.kind === 'account' ? `while ${OWN_CPUS} | grep -q '[,-]'; do sleep 0.05; done` : ':'
    const outcome = await run(`${OWN_CPUS}; taskset -cp 0-1023 $$ > /dev/null; ${settle}; ${OWN_CPUS}`)
    const [before, after] = site.text(outcome.stdout).split('\n')
    expect([before, after]).toEqual([expect.stringMatching(/^\d+$/), before])
    expect(site.text((await other.finish()).stdout)).not.toBe(`${before}\nready\n`)
  })
})

/** The real worker, on a machine whose /dev has three GPUs that are really /dev/null. */
function workerWithGpus() {
  const dir = scratchFolder()
  mkdirSync(join(dir, 'dev'))
  const script = `mount -t tmpfs -o mode=755 none ${dir}/dev; cd ${dir}/dev; mkdir shm
    cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty .
    for name in nvidiactl nvidia0 nvidia1 nvidia2; do cp -a null $name; done
    cd /; mount --move ${dir}/dev /dev; exec "$@"`
  const words = ['--mount', 'sh', '-ec', script, 'sh', process.execPath, resolve('dist/bundles/command/worker.js')]
  const file = join(dir, 'worker.cjs')
  const start = `spawnSync('unshare', [...${JSON.stringify(words)}, ...process.argv.slice(2)], { stdio: 'inherit' })`
  writeFileSync(file, `require('node:child_process').${start}`)
  return file
}

test('a guest has the files of its own GPUs alone, by their true numbers, and of a driver that was not yet loaded', async () => {
  const canLoad = join(scratchFolder(), 'can-load')
  standIns({
    // The order on the bus is not that of the files.
    'nvidia-smi': `case $1 in
      -q) echo "    Minor Number                          : $((($3 + 1) % 3))" ;;
      *) printf '%s\\n' '0, GPU-aa11, A100' '1, GPU-bb22, A100' '2, GPU-cc33, A100'
    esac`,
    'nvidia-modprobe': `[ -e ${canLoad} ] && cp -a /dev/null /dev/nvidia-uvm`,
  })
  const { site, run } = await startSite({ ...MODES[0], worker: workerWithGpus() })
  const given = (...gpuDevices) => run('cd /dev; echo nvidia* "[$CUDA_VISIBLE_DEVICES]"', { gpuDevices })
  expect(await given('1')).toMatchObject({
    result: 'fault',
    reason: expect.stringContaining('nvidia-modprobe -u -c=0'),
  })
  writeFileSync(canLoad, '')
  const outcomes = [await given('1'), await given('GPU-cc', '0'), await given()]
  expect(outcomes.map(({ stdout }) => site.text(stdout))).toEqual([
    'nvidia-uvm nvidia2 nvidiactl [0]\n',
    'nvidia-uvm nvidia0 nvidia1 nvidiactl [0,1]\n',
    'nvidia* []\n',
  ])
})

/** What doctor says of a new site that lends under this kind of isolation, if it cannot. */
async function failureUnder(kind) {
  const dir = join(scratchFolder(), 'lab')
  const env = { PATH: process.env.PATH }
  const flags = ['--outbound-only', '--rpc', '127.0.0.1:0', '--lend', 'all', '--isolation', kind]
  await peerbatch(['init', '--dir', dir, '--name', 'lab', ...flags], { env })
  const { stdout } = await peerbatch(['doctor', '--dir', dir], { env })
  return stdout.split('\n').find((line) => /^failed +isolation .*lends nothing/.test(line))
}

test("a site that cannot keep its login's keys from another account lends nothing", async () => {
  standIns({ keyctl: 'exit 127' })
  expect(await failureUnder('account')).toContain('install the package keyutils')
})

test.each([
  ['loopback: Failed RTM_NEWADDR: Operation not permitted', /AppArmor.*apparmor_parser -r/],
  ['Failed to mount tmpfs: Permission denied', /SELinux.*semodule -i/],
  ['Creating new namespace failed: No space left on device', /sysctl -w user.max_user_namespaces/],
])('where bubblewrap says "%s", doctor names the cause and the fix', async (words, advice) => {
  standIns({ bwrap: `echo 'bwrap: ${words}' >&2; exit 1` })
  expect(await failureUnder('bubblewrap')).toMatch(advice)
})

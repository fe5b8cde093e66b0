/**
 * The user data that turns a stock Amazon Linux 2023 into a worker. It arms the lease before anything that could hang.
 * EC2 refuses a repeated launch whose user data differs, so nothing here is random or depends on the time.
 */
import type { LaunchRequest } from '../../../../protocols/cloud.ts'
import { RELAY_PATH } from '../../../../protocols/relay.ts'
import { BUNDLE_PATH } from '../../../../protocols/remote-worker.ts'
import { describeMultiaddr, isRelayed } from '../../../base/addresses.ts'
import { workerBundle } from '../../../runners/remote/bundle.ts'
import type { Site } from '../../../site/site.ts'
import type { InstanceSettings } from './instance.ts'
import {
  clerkScript,
  DOWNLOAD,
  GET_BUBBLEWRAP,
  GET_NODE,
  guardScript,
  PROLOGUE,
  SERVICE,
  START_SCRIPT,
  WORKER_SCRIPT,
} from './scripts.ts'

/** With a pause of 5 s, enough to sit out a restart of the node. */
const DOWNLOAD_ROUNDS = 24

export async function userDataFor(site: Site, request: LaunchRequest): Promise<string> {
  const token = site.workers.tokenFor(request.key)
  const metadataUrl = request.market === 'spot' ? site.config.cloud?.metadataUrl : undefined
  const settings: InstanceSettings = { token, metadataUrl }
  const urls = token.addresses.map((address) => {
    const path = isRelayed(address) ? RELAY_PATH + token.pass + BUNDLE_PATH : BUNDLE_PATH
    return `'http://${describeMultiaddr(address)}${path}'`
  })
  return `${PROLOGUE}

dir=$root/var/lib/peerbatch
mkdir -p "$dir"
[ -e "$dir/first-boot" ] || date +%s >"$dir/first-boot"
[ -e "$dir/lease" ] || echo ${Math.ceil(request.leaseSeconds)} >"$dir/lease"
${file('guard.sh', guardScript(Math.ceil(request.idleSeconds)))}
${file('start', START_SCRIPT)}
${SERVICE}
service guard OOMScoreAdjust=-1000 Nice=-20
[ -n "$root" ] || sync

${GET_NODE}
ln -sf "$node" "$dir/node"
${site.config.isolation.kind === 'none' ? '' : GET_BUBBLEWRAP}

${DOWNLOAD}
for ((round = 0; round < ${DOWNLOAD_ROUNDS}; round++)); do
  for url in ${urls.join(' ')}; do
    download "$url" "$dir/worker.mjs" && break 2
  done
  sleep 5
done
sum=$(sha256sum <"$dir/worker.mjs")
if [ "$sum" != '${(await workerBundle()).sha256}  -' ]; then
  echo 'the worker bundle does not match its hash' >&2
  exit 1
fi

${file('instance.json', JSON.stringify(settings))}
${file('clerk.sh', clerkScript(request.key, site.workers.roster.publicKey))}
${file('worker.sh', WORKER_SCRIPT)}
mkdir -p -m 700 "$dir/worker" "$dir/inbox"
if [ -z "$root" ]; then
  id peerbatch >/dev/null 2>&1 || useradd --system --user-group --home-dir "$dir/worker" peerbatch
  chown peerbatch: "$dir/worker" "$dir/inbox"
fi
service clerk
service worker User=peerbatch NoNewPrivileges=yes KillMode=process OOMPolicy=continue TasksMax=infinity LimitNOFILE=65536
touch "$dir/booted"
trap - EXIT
`
}

/** Readies a stock image, so that its instances need not install anything, and powers off. */
export function imageUserData(): string {
  return `${PROLOGUE}\n\n${GET_NODE}\n${GET_BUBBLEWRAP}\n`
}

function file(name: string, text: string): string {
  return `cat >"$dir/${name}" <<'END_OF_FILE'\n${text}\nEND_OF_FILE`
}

/**
 * The user data that turns a stock Amazon Linux 2023 into a worker. It arms the lease before anything that could hang.
 * A provider refuses a repeated launch whose user data differs, so nothing here is random or depends on the time.
 * The worker comes over plain HTTP, and is trusted by its hash in this script. The token is the script's only secret.
 */
import type { LaunchRequest } from '../../../protocols/cloud.ts'
import { RELAY_PATH } from '../../../protocols/relay.ts'
import { BUNDLE_PATH, type WorkerToken } from '../../../protocols/remote-worker.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { describeMultiaddr, isRelayed } from '../../base/addresses.ts'
import type { SiteKey } from '../../net/trust/site-key.ts'
import { workerBundle } from '../../runners/remote/bundle.ts'
import type { InstanceSettings } from './instance-agent.ts'
import {
  DOWNLOAD,
  GET_BUBBLEWRAP,
  GET_NODE,
  guardScript,
  leaseRenewalScript,
  PROLOGUE,
  SERVICE,
  START_SCRIPT,
  WORKER_SCRIPT,
} from './scripts.ts'

/** With a pause of 5 s, enough to sit out a restart of the node. */
const DOWNLOAD_ROUNDS = 24

export async function userDataFor(
  site: { config: SiteConfig; key: SiteKey },
  request: LaunchRequest,
  token: WorkerToken,
): Promise<string> {
  const publicKey = Buffer.from(site.key.privateKey.publicKey.raw).toString('base64url')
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
${file('clerk.sh', leaseRenewalScript(request.key, publicKey))}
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

function file(name: string, text: string): string {
  return `cat >"$dir/${name}" <<'END_OF_FILE'\n${text}\nEND_OF_FILE`
}

/**
 * Stands between a command and moto. It answers what moto lacks, refuses what EC2 would, and can lose replies.
 * It dials moto alone.
 */
import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { text } from 'node:stream/consumers'
import { EC2 } from '@aws-sdk/client-ec2'

export async function startEc2Proxy(motoUrl: string) {
  const credentials = { accessKeyId: 'stand-in', secretAccessKey: 'stand-in' }
  const moto = new EC2({ endpoint: motoUrl, region: 'us-east-1', credentials })
  const vpnRoutes = new Map<string, string>()
  const proxy = {
    /** Straight to moto. */
    moto,
    url: '',
    /** Every call that changes something, in order. */
    changes: [] as URLSearchParams[],
    /** Whether each change takes effect and then loses its reply. */
    losesReplies: false,
    /** How many more times a new VPN connection is listed as pending. */
    pendingReads: 0,
    /** What every instance has printed. */
    console: 'peerbatch: the image is ready\r\nreboot: Power down',
    /** Sees each call first, and may answer it. */
    intercept: undefined as ((action: string) => Response | undefined) | undefined,
    stop() {
      moto.destroy()
      server.closeAllConnections()
      server.close()
    },
  }

  async function answer(query: URLSearchParams, authorization: string): Promise<Response> {
    const action = `${query.get('Action')}`
    const forward = () => fetch(motoUrl, { method: 'POST', body: query, headers: { authorization } })
    if (action === 'GetConsoleOutput') return emptyAnswer(action, `<output>${btoa(proxy.console)}</output>`)
    if (action === 'CreateVpnConnectionRoute') {
      vpnRoutes.set(`${query.get('VpnConnectionId')}`, `${query.get('DestinationCidrBlock')}`)
      return emptyAnswer(action)
    }
    if (action === 'DescribeVpnConnections') {
      const xml = await (await forward()).text()
      if (proxy.changes.at(-1)?.get('Action') === 'CreateVpnConnection' && proxy.pendingReads-- > 0) {
        return new Response(xml.replaceAll('<state>available<', '<state>pending<'))
      }
      const routes = (id: string) =>
        `<routes><item><destinationCidrBlock>${vpnRoutes.get(id)}</destinationCidrBlock><state>available</state></item></routes>`
      return new Response(
        xml.replace(/<vpnConnectionId>(.*?)<\/vpnConnectionId>/g, (tag, id) =>
          vpnRoutes.has(id) ? tag + routes(id) : tag,
        ),
      )
    }
    if (action === 'DeleteVpnGateway' || action === 'DeleteCustomerGateway') {
      const id = query.get('VpnGatewayId') ?? query.get('CustomerGatewayId')
      const { VpnConnections = [] } = await moto.describeVpnConnections()
      const { VpnGateways = [] } = await moto.describeVpnGateways()
      const isUsed =
        VpnConnections.some(
          (vpn) => vpn.State !== 'deleted' && [vpn.VpnGatewayId, vpn.CustomerGatewayId].includes(`${id}`),
        ) ||
        VpnGateways.some((it) => it.VpnGatewayId === id && it.VpcAttachments?.some(({ State }) => State !== 'detached'))
      if (isUsed) return refusal('OutOfOrder')
    }
    if (action === 'RunInstances') {
      const { Images } = await moto.describeImages({ Owners: ['amazon'] })
      const sent = new URLSearchParams(query)
      sent.set('ImageId', `${Images?.[0]?.ImageId}`)
      return fetch(motoUrl, { method: 'POST', body: sent, headers: { authorization } })
    }
    if (action === 'CreateImage' && query.get('TagSpecification.2.ResourceType') === 'snapshot') {
      const keys = [...query.keys()].filter((key) => key.startsWith('TagSpecification.2.'))
      const Tags = keys
        .filter((key) => key.endsWith('.Key'))
        .map((key) => ({ Key: `${query.get(key)}`, Value: `${query.get(key.replace(/Key$/, 'Value'))}` }))
      for (const key of keys) query.delete(key)
      const xml = await (await forward()).text()
      const { Images } = await moto.describeImages({ ImageIds: [`${/ami-\w+/.exec(xml)}`] })
      await moto.createTags({ Resources: [`${Images?.[0]?.BlockDeviceMappings?.[0]?.Ebs?.SnapshotId}`], Tags })
      return new Response(xml)
    }
    return forward()
  }

  async function relay(request, response) {
    const query = new URLSearchParams(await text(request))
    const action = `${query.get('Action')}`
    const reply = proxy.intercept?.(action) ?? (await answer(query, `${request.headers.authorization}`))
    const body = await reply.text()
    if (!/^(Describe|Get)/.test(action)) {
      // Setting an attribute is the one change that every run repeats.
      const isRepeat = action === 'ModifyVpcAttribute' && proxy.changes.some((earlier) => `${earlier}` === `${query}`)
      if (!isRepeat) proxy.changes.push(query)
      if (!isRepeat && proxy.losesReplies) return void response.destroy()
    }
    response.writeHead(reply.status, { 'content-type': 'text/xml' }).end(body)
  }
  // A request may be under way when the server behind this one stops.
  const server = createServer((request, response) => relay(request, response).catch(() => response.destroy()))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  proxy.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  return proxy
}

export function emptyAnswer(action: string, content = ''): Response {
  return new Response(`<${action}Response>${content}</${action}Response>`)
}

export function refusal(code: string): Response {
  const error = `<Error><Code>${code}</Code><Message>refused</Message></Error>`
  return new Response(`<Response><Errors>${error}</Errors></Response>`, { status: 400 })
}

/** The provider against an emulator that others wrote, which checks the shapes of its requests. */
import {
  CreateSecurityGroupCommand,
  CreateSubnetCommand,
  CreateVpcCommand,
  DescribeImagesCommand,
  DescribeInstanceAttributeCommand,
  DescribeInstancesCommand,
  DescribeVolumesCommand,
  EC2Client,
} from '@aws-sdk/client-ec2'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { writeCloudState } from '../../node/cloud/ec2/cloud-state.ts'
import { clientConfig } from '../../node/cloud/ec2/ec2-client.ts'
import { type Moto, startMoto } from '../support/moto.ts'
import { providerAt, request, signal } from '../support/provider.ts'

describe('against moto', () => {
  let moto: Moto
  beforeAll(async () => {
    moto = await startMoto()
  })
  afterAll(() => moto.stop())

  test('a stock instance is rehearsed, launched, listed and ended', async () => {
    const { provider } = await providerAt(moto.endpoint, {
      spot: true,
      types: ['t3.medium', 'c5.xlarge', 'z9.huge'],
      prices: { 'c5.xlarge': 0.17 },
    })
    const { catalog, problems } = await provider.catalog(signal)
    expect(catalog.types).toMatchObject([{ name: 't3.medium' }, { name: 'c5.xlarge', cpus: 4, arch: 'x64' }])
    expect(problems).toMatchObject([{ text: expect.stringContaining('z9.huge') }, { topic: 'prices', isMinor: true }])

    const launch = request('k', { type: 't3.medium', zone: catalog.zones.public[0] })
    await provider.dryRunLaunch(launch, signal)
    expect(await provider.list(signal)).toEqual([])
    const answer = await provider.launch(launch, signal)
    if (answer.result !== 'launched') expect.fail(answer.message)
    await provider.dryRunTerminate(answer.id, signal)
    expect(await provider.list(signal)).toMatchObject([
      { id: answer.id, key: 'k', type: 't3.medium', state: 'running' },
    ])

    await provider.terminate(answer.id, signal)
    await provider.terminate('i-0123456789abcdef0', signal)
    expect(await provider.list(signal)).toMatchObject([{ state: 'terminated' }])
  })

  test("a private spot instance has cloud.json's image, subnet and group, and no public address", async () => {
    const { provider, folder, config } = await providerAt(moto.endpoint, {}, 'site-b')
    const ec2 = new EC2Client(clientConfig(config))
    const VpcId = (await ec2.send(new CreateVpcCommand({ CidrBlock: '10.9.0.0/16' }))).Vpc?.VpcId
    const zone = (await ec2.send(new CreateSubnetCommand({ VpcId, CidrBlock: '10.9.0.0/24' }))).Subnet?.SubnetId ?? ''
    const { GroupId = '' } = await ec2.send(new CreateSecurityGroupCommand({ VpcId, GroupName: 'g', Description: 'g' }))
    const { Images } = await ec2.send(new DescribeImagesCommand({ Owners: ['amazon'] }))
    const ImageId =
      Images?.find(({ Architecture, Platform }) => Architecture === 'x86_64' && Platform !== 'windows')?.ImageId ?? ''
    writeCloudState(folder, { network: { subnetIds: [zone], securityGroupId: GroupId }, images: { x64: ImageId } })
    expect((await provider.catalog(signal)).catalog.zones.private).toEqual([zone])

    const answer = await provider.launch(request('p', { network: 'private', market: 'spot', zone }), signal)
    if (answer.result !== 'launched') expect.fail(answer.message)
    const { Reservations } = await ec2.send(new DescribeInstancesCommand({ InstanceIds: [answer.id] }))
    const instance = Reservations?.[0]?.Instances?.[0]
    expect(instance).toMatchObject({
      ImageId,
      SubnetId: zone,
      InstanceLifecycle: 'spot',
      NetworkInterfaces: [{ Groups: [{ GroupId }] }],
    })
    expect(instance?.PublicIpAddress).toBeUndefined()
    const shutdown = await ec2.send(
      new DescribeInstanceAttributeCommand({ InstanceId: answer.id, Attribute: 'instanceInitiatedShutdownBehavior' }),
    )
    expect(shutdown.InstanceInitiatedShutdownBehavior?.Value).toBe('terminate')
    const { Volumes } = await ec2.send(
      new DescribeVolumesCommand({ Filters: [{ Name: 'tag:peerbatch:key', Values: ['p'] }] }),
    )
    expect(Volumes).toMatchObject([{ Size: 30, Encrypted: true }])
    ec2.destroy()
  })
})

"""cluster.yaml against Ray's schema and provider, botocore's model of EC2, and moto's AWS."""

import pytest
import yaml

from tests.support import ROOT


def read(name):
    return yaml.safe_load((ROOT / name).read_bytes())


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-lab.yaml"])
def test_a_cluster_file_is_valid_and_takes_no_unsafe_default_from_ray(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(read(name))
    validate_config(config)
    commands = " ".join(command for key in config if key.endswith("_commands") for command in config[key])
    assert "0.0.0.0" not in commands and "ray-wheels" not in commands
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())


def test_every_node_field_is_one_that_ec2_takes():
    from botocore.session import get_session
    from botocore.validate import validate_parameters

    shape = get_session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for kind in read("cluster.yaml")["available_node_types"].values():
        node = kind["node_config"]
        validate_parameters({**node, "MinCount": 1, "MaxCount": 1}, shape)
        assert node["InstanceType"] in shape.members["InstanceType"].enum


@pytest.mark.slow
def test_ray_launches_workers_with_a_role_behind_ssh_alone_and_really_ends_them(tmp_path, monkeypatch):
    import boto3
    from moto import mock_aws
    from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
    from ray.autoscaler._private.util import prepare_config

    from study.execution import nodes
    from study.execution.resources import Node

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    config = prepare_config(read("cluster.yaml"))
    region = config["provider"]["region"]
    with mock_aws():
        boto3.client("cloudformation", region).create_stack(
            StackName="medsweep",
            TemplateBody=(ROOT / "cluster-access.yaml").read_text(),
            Parameters=[{"ParameterKey": "Bucket", "ParameterValue": "scans"}],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
        ec2 = boto3.resource("ec2", region)
        config = AWSNodeProvider.bootstrap_config(AWSNodeProvider.fillout_available_node_types_resources(config))
        provider = AWSNodeProvider(config["provider"], config["cluster_name"])
        for name, kind in config["available_node_types"].items():
            # moto does not look images up in the parameter store.
            node = kind["node_config"] | {"ImageId": next(iter(ec2.images.limit(1))).id}
            provider.create_node(node, {"ray-user-node-type": name}, 1)
        instances = list(ec2.instances.all())
        profiles = {instance.iam_instance_profile["Arn"].rpartition("/")[2] for instance in instances}
        assert profiles == {"medsweep-head", "medsweep-worker"}
        for group in instances[0].security_groups:
            assert [
                rule["ToPort"] for rule in ec2.SecurityGroup(group["GroupId"]).ip_permissions if rule["IpRanges"]
            ] == [22]
        provider.terminate_nodes([instance.id for instance in instances])
        assert {instance.state["Name"] for instance in ec2.instances.all()} == {"terminated"}

    (tmp_path / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.setattr(nodes, "live_nodes", lambda: [Node(0, 0)])
    monkeypatch.setattr(nodes.state, "get_cluster_config", lambda: None)
    assert nodes.possible_nodes() == [Node(0, 0), *[Node(4, 1)] * 4]

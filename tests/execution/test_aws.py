"""cluster.yaml against Ray's schema and provider, botocore's model of EC2, and moto's AWS."""

import functools
import re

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


@pytest.mark.parametrize(
    ("refused", "expected"),
    [
        ([], "gpu-1-spot"),
        (["gpu-1-spot"], "gpu-2-spot"),
        (["gpu-1-spot", "gpu-2-spot"], "gpu-3-on-demand"),
        (["gpu-2-spot", "gpu-1-spot", "gpu-3-on-demand"], "gpu-2-spot"),
    ],
)
def test_the_autoscaler_falls_back_on_the_next_type_that_aws_has_not_refused(refused, expected):
    from ray.autoscaler._private.loader import load_function_or_class
    from ray.autoscaler._private.node_provider_availability_tracker import (
        NodeAvailabilityRecord,
        NodeAvailabilitySummary,
    )
    from ray.autoscaler._private.resource_demand_scheduler import get_nodes_for

    config = read("cluster.yaml")
    scorer = load_function_or_class(re.search(r"SCORER=(\S+)", config["head_start_ray_commands"][1])[1])
    records = {name: NodeAvailabilityRecord(name, False, time, None) for time, name in enumerate(refused, 1)}
    score = functools.partial(scorer, node_availability_summary=NodeAvailabilitySummary(records))
    types = {name: {"resources": {"CPU": 4, "GPU": 1}, "max_workers": 4} for name in config["available_node_types"]}
    types["head"] = {"resources": {"CPU": 0}, "max_workers": 0}
    assert get_nodes_for(types, {"head": 1}, "head", 4, [{"CPU": 1, "GPU": 1}] * 2, score)[0] == {expected: 2}


def test_the_head_may_start_tag_and_end_only_its_own_clusters_instances():
    template = read("cluster-access.yaml")
    assert template["Parameters"]["ClusterName"]["Default"] == read("cluster.yaml")["cluster_name"]
    [policy] = template["Resources"]["HeadRole"]["Properties"]["Policies"]
    for statement in policy["PolicyDocument"]["Statement"]:
        changes = {"ec2:RunInstances", "ec2:CreateTags", "ec2:TerminateInstances"} & set(statement["Action"])
        if changes and "NotResource" not in statement:
            [required] = statement["Condition"]["StringEquals"].values()
            assert required == {"Ref": "ClusterName"} or (changes, required) == ({"ec2:CreateTags"}, "RunInstances")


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
        assert all({"Key": "ray-cluster-name", "Value": "medsweep"} in instance.tags for instance in instances)
        for group in instances[0].security_groups:
            assert [
                rule["ToPort"] for rule in ec2.SecurityGroup(group["GroupId"]).ip_permissions if rule["IpRanges"]
            ] == [22]
        provider.terminate_nodes([instance.id for instance in instances])
        assert {instance.state["Name"] for instance in ec2.instances.all()} == {"terminated"}

    (tmp_path / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.setattr(nodes, "live_nodes", lambda: [Node(0, 0)])
    assert nodes.possible_nodes() == [Node(0, 0), *[Node(4, 1)] * 4]

"""The manifests, against Kubernetes' schemas and against the image that they run."""

import re
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from fewlabel_service import launcher
from fewlabel_service.api.access import PROBES
from fewlabel_store.database.pairing import URL_VARIABLE

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy" / "kubernetes"
DOCKERFILE = (ROOT / "Dockerfile").read_text()
RESOURCES = {
    each["kind"]: each
    for path in FOLDER.glob("*.yaml")
    for each in yaml.safe_load_all(path.read_text())
}


def in_image(pattern):
    return re.search(pattern, DOCKERFILE, re.MULTILINE)[1]


@pytest.mark.parametrize("kind", sorted(RESOURCES.keys() - {"Kustomization"}))
def test_a_manifest_fits_its_schema_and_a_misspelt_field_does_not(kind):
    kubernetes_validate.validate(RESOURCES[kind], "1.30", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError, match="spce"):
        kubernetes_validate.validate(RESOURCES[kind] | {"spce": {}}, "1.30", strict=True)


@pytest.mark.parametrize("kind", ["Deployment", "Job"])
def test_a_pod_runs_as_the_images_user_on_the_shared_volume_and_database(kind):
    pod = RESOURCES[kind]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert pod["securityContext"]["runAsUser"] == int(in_image(r"^USER (\d+)")) > 0
    assert pod["enableServiceLinks"] is False

    volumes = {each["name"]: each for each in pod["volumes"]}
    mounted = {each["mountPath"]: volumes[each["name"]] for each in container["volumeMounts"]}
    claim = mounted[in_image(r"FEWLABEL_PROJECT=(\S+)")]["persistentVolumeClaim"]["claimName"]
    assert claim == RESOURCES["PersistentVolumeClaim"]["metadata"]["name"]
    assert "emptyDir" in mounted[in_image(r"HOME=(\S+)")]

    assert container["envFrom"] == [{"secretRef": RESOURCES["Secret"]["metadata"]}]
    assert URL_VARIABLE in RESOURCES["Secret"]["stringData"]
    assert "postgres" in in_image(r"^ARG EXTRAS=(\S+)").split(",")


def test_replicas_are_reached_and_probed_on_the_images_port_and_have_time_to_drain():
    template = RESOURCES["Deployment"]["spec"]["template"]
    (container,) = template["spec"]["containers"]
    assert container["ports"][0]["containerPort"] == int(in_image(r"FEWLABEL_PORT=(\d+)"))
    assert RESOURCES["Service"]["spec"]["selector"] == template["metadata"]["labels"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert container[probe]["httpGet"]["path"] in PROBES
    pause = int(container["lifecycle"]["preStop"]["exec"]["command"][-1])
    assert template["spec"]["terminationGracePeriodSeconds"] > pause + launcher.DRAIN_SECONDS
    assert all((FOLDER / name).is_file() for name in RESOURCES["Kustomization"]["resources"])

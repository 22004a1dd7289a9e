package preview

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodetend/nodetend/internal/machineconfig/content"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/machineconfig/hostconfig"
	"github.com/nodetend/nodetend/internal/machineconfig/ignition"
	"github.com/nodetend/nodetend/internal/machineconfig/nodetemplate"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
	"github.com/nodetend/nodetend/internal/rollout/protocol"
)

func decode(rendered *mcfgv1.MachineConfig, host hostconfig.Host) (*desired.Config, error) {
	if rendered != nil && protocol.Undecodable(rendered) != "" {
		return nil, fmt.Errorf("MachineConfig %s: %s", rendered.Name, protocol.Undecodable(rendered))
	}
	return desired.Listing(rendered, host)
}

func decodeBoth(from, to *mcfgv1.MachineConfig, host hostconfig.Host) (before, after *desired.Config, err error) {
	if before, err = decode(from, host); err == nil {
		after, err = decode(to, host)
	}
	return before, after, err
}

// site is a kind of host, and the node of that kind if there is one.
type site struct {
	host hostconfig.Host
	node *corev1.Node
}

func (s site) runtimes() []string {
	if s.node == nil {
		return disruption.RuntimesOf("")
	}
	return disruption.RuntimesOf(s.node.Status.NodeInfo.KubeletVersion)
}

// version is a rendered config, or nil for the empty one. It is decoded once for each kind of host.
type version struct {
	rendered  *mcfgv1.MachineConfig
	indirect  map[string]string
	snapshots map[string][]byte
	listings  map[string]*desired.Config
	refusals  map[string][]Reason
}

func (p *predictor) version(rendered *mcfgv1.MachineConfig) *version {
	if p.versions[rendered] == nil {
		p.versions[rendered] = &version{rendered, hostconfig.Indirect(rendered), p.then.snapshots, map[string]*desired.Config{}, map[string][]Reason{}}
	}
	return p.versions[rendered]
}

// at gives the config as a site gets it, with the contents of FileSources where those are known. lacking has the templates that its node cannot fill.
func (v *version) at(s site) (config *desired.Config, lacking []Reason, err error) {
	if config = v.listings[s.host.Key()]; config == nil {
		if config, err = decode(v.rendered, s.host); err != nil {
			return nil, nil, err
		}
		v.listings[s.host.Key()] = config
	}
	if len(v.indirect) == 0 {
		return config, nil, nil
	}
	filled := *config
	filled.Files = slices.Clone(config.Files)
	for i, file := range filled.Files {
		source := v.indirect[file.Path]
		// A HostConfig may have put other contents in the stand-in's place.
		if source == "" || !file.Contents.Equal(content.Of([]byte(source+"\n"))) {
			continue
		}
		contents, known := v.snapshots[snapshotIn(source)]
		if strings.HasPrefix(source, ignition.TemplatePrefix) {
			if known = s.node != nil; known {
				contents, err = fill(source, s.node, contents)
			}
		}
		if err != nil {
			lacking, err = append(lacking, Reason{file.Path, file.Origin, err.Error()}), nil
		} else if known {
			filled.Files[i].Contents = content.Of(contents)
		}
	}
	return &filled, lacking, nil
}

// fill expands a template for a node. Where the snapshot is not known, each secret stands for itself.
func fill(source string, node *corev1.Node, snapshot []byte) ([]byte, error) {
	template, err := ignition.ParseTemplate(source)
	if err != nil {
		return nil, err
	}
	var secrets map[string][]byte
	if template.Snapshot != "" && json.Unmarshal(snapshot, &secrets) != nil {
		names, _ := nodetemplate.Check(template.Text, true) // Fill has the same errors.
		secrets = map[string][]byte{}
		for _, name := range names {
			secrets[name] = []byte(template.Snapshot + "/" + name)
		}
	}
	filled, err := nodetemplate.Fill(template.Text, nodetemplate.Node{Name: node.Name, Labels: node.Labels, Addresses: node.Status.Addresses}, secrets)
	return []byte(filled.Text), err
}

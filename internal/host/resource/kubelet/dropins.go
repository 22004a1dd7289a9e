package kubelet

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/nodetend/nodetend/internal/host/filetree"
	"github.com/nodetend/nodetend/internal/host/resource"
	"github.com/nodetend/nodetend/internal/host/store"
	"github.com/nodetend/nodetend/internal/machineconfig/desired"
	"github.com/nodetend/nodetend/internal/rollout/disruption"
)

// movedName marks the items that Compile has moved.
const movedName = "kubelet"

// isDropin reports an item that a KubeletConfig was rendered to. Where origins are not known, the rendered drop-in
// of the kubelet's unit shows it.
func isDropin(item store.Item, hasKubeadmDropin bool) bool {
	return item.Role == store.File && path.Ext(item.Path) == ".conf" && item.Path != kubeadmDropin &&
		(item.Name == movedName || strings.HasSuffix(item.Origin, "-generated-kubelet") || item.Origin == "" && hasKubeadmDropin && path.Dir(item.Path) == disruption.KubeletFolder)
}

func dropinsOf(manifest store.Manifest) (dropins []store.Item, kubeadm *store.Item) {
	if i := slices.IndexFunc(manifest.Items, func(item store.Item) bool { return item.Path == kubeadmDropin }); i >= 0 {
		kubeadm = new(manifest.Items[i])
	}
	for _, item := range manifest.Items {
		if isDropin(item, kubeadm != nil) {
			dropins = append(dropins, item)
		}
	}
	return dropins, kubeadm
}

// Compile moves the drop-ins to the folder that this host's kubelet reads. It comes after the files and the units.
func (Kind) Compile(p *resource.Plan, wanted *desired.Config) {
	dropins, kubeadm := dropinsOf(p.Layout.Manifest)
	if len(dropins) == 0 {
		return
	}
	if kubeadm != nil {
		keepHostArguments(p, *kubeadm, wanted.Name)
	}
	// A config that is in place stays as it is, so that an upgrade of nodetend restarts no kubelet.
	if _, inPlace := p.Records.Current[dropins[0].Path]; inPlace && p.Records.Manifest.Name == wanted.Name {
		return
	}
	_, next := discover(p, p.Layout)
	folder := next.folder
	if earlier, _ := dropinsOf(p.Records.Manifest); folder == "" && len(earlier) > 0 {
		// A kubelet that is down cannot be asked, and must find its files where they were.
		if _, runs := running(p); !runs {
			folder = path.Dir(earlier[0].Path)
		}
	}
	if folder == "" || folder == path.Dir(dropins[0].Path) || copiesFrom(next, path.Dir(dropins[0].Path)) {
		return
	}
	for _, item := range dropins {
		item.Name = movedName
		p.Layout.Move(item, path.Join(folder, path.Base(item.Path)))
	}
	if kubeadm != nil {
		p.Layout.Withdraw(*kubeadm)
	}
}

// copiesFrom reports whether k3s or RKE2 is given a folder in kubelet-arg, whose files it copies into its own.
func copiesFrom(s setup, folder string) bool {
	return s.distribution != "" && s.folder != "" && path.Clean(s.flag("config-dir")) == folder
}

// WarnOfOutranked names the settings that the host has come to outrank.
func (Kind) WarnOfOutranked(p *resource.Plan) {
	if dropins, _ := dropinsOf(p.Layout.Manifest); len(dropins) > 0 {
		_, next := discover(p, p.Records.OnDisk())
		checkDropins(p, p.Records.OnDisk(), next)
	}
}

// checkDropins refuses new settings that the kubelet would not take up, and warns of those that the host has already.
func checkDropins(p *resource.Plan, view filetree.View, next setup) {
	dropins, kubeadm := dropinsOf(p.Layout.Manifest)
	if kubeadm != nil {
		checkHostArguments(p, view, *kubeadm)
	}
	for _, item := range dropins {
		switch folder := path.Dir(item.Path); {
		case next.folder == "" && next.unsure:
		case next.folder == "":
			p.Ineffective(item.Path, "this host's kubelet runs without --config-dir, so it reads no drop-ins; "+next.cure())
		case next.folder != folder && !copiesFrom(next, folder):
			p.WarnIneffective(item.Path, "it is not in effect, since the kubelet reads "+next.folder+"; the next update moves it there")
		default:
			checkSettings(p, view, item, next)
		}
	}
}

func settingsOf(view filetree.View, file string) (settings map[string]any) {
	text, _ := view.Read(file)
	_ = yaml.Unmarshal(text, &settings) // The kubelet will say what is wrong with it.
	return settings
}

// flagNames are the flags whose names do not follow from their settings'.
var flagNames = map[string]string{
	"reservedsystemcpus": "reservedcpus", "podpidslimit": "podmaxpids", "eventrecordqps": "eventqps", "registrypullqps": "registryqps",
	"imagegchighthresholdpercent": "imagegchighthreshold", "imagegclowthresholdpercent": "imagegclowthreshold",
	"imageminimumgcage": "minimumimagettlduration", "servertlsbootstrap": "rotateservercertificates",
}

func checkSettings(p *resource.Plan, view filetree.View, item store.Item, next setup) {
	flags := map[string][]string{}
	for _, match := range anyFlag.FindAllStringSubmatch(next.flags, -1) {
		flags[strings.ReplaceAll(match[1], "-", "")] = match[1:]
	}
	// A setting that the host has already must not block an update that only moves its file.
	settings, earlier := settingsOf(view, item.Path), map[string]any{}
	inPlace, _ := dropinsOf(p.Records.Manifest)
	for _, old := range inPlace {
		if path.Base(old.Path) == path.Base(item.Path) {
			earlier = settingsOf(p.Records.OnDisk(), old.Path)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value := settings[key]
		if key == "apiVersion" || key == "kind" {
			continue
		}
		report := p.Ineffective
		if spell(earlier[key]) == spell(value) {
			report = p.WarnIneffective
		}
		name := strings.ToLower(key)
		if other := flagNames[name]; other != "" {
			name = other
		}
		if flag := flags[name]; flag != nil && flag[1] != spell(value) {
			report(item.Path, fmt.Sprintf("the kubelet is given --%s, which outranks %s; %s", flag[0], key, next.flagCure(flag[0])))
		}
		for _, file := range dropinFiles(view, path.Dir(item.Path)) {
			if !p.Manages(view.Follow(file)) && file > item.Path && overrides(settingsOf(view, file)[key], value) {
				report(item.Path, fmt.Sprintf("%s sets %s too, and is read later; take it from that file", file, key))
			}
		}
	}
}

// spell gives a value as a flag would.
func spell(value any) string {
	if number, is := value.(float64); is {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

// overrides reports whether a later drop-in's value takes anything from an earlier one's. Mappings are merged.
func overrides(later, earlier any) bool {
	over, laterIsMap := later.(map[string]any)
	under, earlierIsMap := earlier.(map[string]any)
	if !laterIsMap || !earlierIsMap {
		return later != nil && spell(later) != spell(earlier)
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(under)), func(key string) bool { return overrides(over[key], under[key]) })
}

// dropinFiles lists a folder's drop-ins in the order in which the kubelet reads them.
func dropinFiles(view filetree.View, folder string) (files []string) {
	if folder == "" {
		return nil
	}
	for _, name := range view.List(folder) {
		if path.Ext(name) == ".conf" {
			files = append(files, path.Join(folder, name))
		}
	}
	return files
}

// HasSettings reports whether a generation has a KubeletConfig's files.
func (Kind) HasSettings(manifest store.Manifest) bool {
	dropins, kubeadm := dropinsOf(manifest)
	return len(dropins) > 0 || kubeadm != nil
}

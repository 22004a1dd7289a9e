package openstack

import (
	"context"
	"errors"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	machinev1alpha1 "github.com/openshift/api/machine/v1alpha1"
	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/nodetend/nodetend/internal/machine/cloud"
)

// machineUIDKey, in a volume's metadata, holds the UID of the Machine that it was made for.
const machineUIDKey = "nodetend-machine"

// ensureBlockDevices makes volumes itself, since Nova cannot choose their zone. It is Pending until all are available.
func (p *Provider) ensureBlockDevices(ctx context.Context, machine *machinev1.Machine, spec *Spec, image string) ([]servers.BlockDevice, error) {
	if spec.RootVolume == nil && len(spec.AdditionalBlockDevices) == 0 {
		return nil, nil
	}
	devices := []servers.BlockDevice{{SourceType: servers.SourceImage, DestinationType: servers.DestinationLocal, UUID: image, DeleteOnTermination: true}}
	wanted := map[int]volumes.CreateOpts{}
	if root := spec.RootVolume; root != nil {
		wanted[0] = volumes.CreateOpts{Name: machine.Name + "-root", Size: root.Size, VolumeType: root.VolumeType, AvailabilityZone: root.Zone, ImageID: image}
	}
	for _, extra := range spec.AdditionalBlockDevices {
		device := servers.BlockDevice{BootIndex: -1, DeleteOnTermination: true, Tag: extra.Name}
		switch extra.Storage.Type {
		case machinev1alpha1.LocalBlockDevice:
			device.SourceType, device.DestinationType, device.VolumeSize = servers.SourceBlank, servers.DestinationLocal, extra.SizeGiB
		case machinev1alpha1.VolumeBlockDevice:
			opts := volumes.CreateOpts{Name: machine.Name + "-" + extra.Name, Size: extra.SizeGiB}
			if v := extra.Storage.Volume; v != nil {
				opts.VolumeType, opts.AvailabilityZone = v.Type, v.AvailabilityZone
			}
			wanted[len(devices)] = opts
		default:
			return nil, cloud.Errorf(cloud.Invalid, "spec.providerSpec.value.additionalBlockDevices: storage.type of %q must be Local or Volume", extra.Name)
		}
		devices = append(devices, device)
	}
	var pending error
	for i := range devices {
		opts, needed := wanted[i]
		if !needed {
			continue
		}
		id, err := p.ensureVolume(ctx, machine, opts)
		if cloud.KindOf(err) == cloud.Pending {
			pending = err
		} else if err != nil {
			return nil, err
		}
		devices[i].SourceType, devices[i].DestinationType, devices[i].UUID = servers.SourceVolume, servers.DestinationVolume, id
	}
	return devices, pending
}

func (p *Provider) ensureVolume(ctx context.Context, machine *machinev1.Machine, opts volumes.CreateOpts) (string, error) {
	c, err := p.client(ctx, cinder)
	if err != nil {
		return "", err
	}
	marked, err := machineVolumes(ctx, c, machine)
	if err != nil {
		return "", err
	}
	var volume *volumes.Volume
	if i := slices.IndexFunc(marked, func(v volumes.Volume) bool { return v.Name == opts.Name }); i >= 0 {
		volume = &marked[i]
	} else {
		opts.Metadata = map[string]string{machineUIDKey: string(machine.UID)}
		if volume, err = volumes.Create(ctx, c, opts, nil).Extract(); err != nil {
			if err = cinder.classify(err); cloud.KindOf(err) == cloud.NotFound {
				err = cloud.Errorf(cloud.Invalid, "volume %s: %v", opts.Name, err)
			}
			return "", cloud.ClassifyCreateError(err)
		}
	}
	switch volume.Status {
	case "available":
		return volume.ID, nil
	case "error":
		if err := cinder.classify(volumes.Delete(ctx, c, volume.ID, nil).ExtractErr()); err != nil {
			return "", err
		}
		return "", cloud.Errorf(cloud.Failed, "Cinder could not create volume %s; see: openstack volume message list", opts.Name)
	default:
		return "", cloud.Errorf(cloud.Pending, "volume %s is %s", opts.Name, volume.Status)
	}
}

func machineVolumes(ctx context.Context, c *gophercloud.ServiceClient, machine *machinev1.Machine) ([]volumes.Volume, error) {
	uid := string(machine.UID)
	all, err := list(ctx, cinder, volumes.List(c, volumes.ListOpts{Metadata: map[string]string{machineUIDKey: uid}}), volumes.ExtractVolumes)
	// A copy made from a snapshot may inherit the metadata, and belongs to whoever made it.
	return slices.DeleteFunc(all, func(v volumes.Volume) bool {
		return v.Metadata[machineUIDKey] != uid || v.SnapshotID != "" || v.SourceVolID != ""
	}), err
}

func (p *Provider) releaseVolumes(ctx context.Context, machine *machinev1.Machine) error {
	// A Machine without volumes need not wait out an outage of Cinder.
	if spec, err := cloud.ReadSpec[Spec](machine); err == nil && spec.RootVolume == nil && len(spec.AdditionalBlockDevices) == 0 {
		return nil
	}
	c, err := p.client(ctx, cinder)
	if errors.Is(err, errNoService) {
		return nil
	} else if err != nil {
		return err
	}
	marked, err := machineVolumes(ctx, c, machine)
	if err != nil {
		return err
	}
	for _, volume := range marked {
		switch volume.Status {
		case "deleting":
		case "available", "error":
			if err := cloud.IgnoreNotFound(cinder.classify(volumes.Delete(ctx, c, volume.ID, nil).ExtractErr())); err != nil {
				return err
			}
		default:
			return cloud.Errorf(cloud.Pending, "volume %s is %s, and cannot be deleted yet; if that lasts and no other server has it, Nova has failed to detach it: delete it by hand", volume.Name, volume.Status)
		}
	}
	return nil
}

// Package aws tests the provider for AWS against moto, an emulator that others wrote, and behind a proxy that adds what moto lacks.
// All traffic stays on loopback, and all keys are dummies.
package aws

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/nodetend/nodetend/internal/machine/cloud"
	"github.com/nodetend/nodetend/internal/machine/cloud/aws"
	"github.com/nodetend/nodetend/test/testcluster"
)

const (
	region, zone, otherZone = "us-east-1", "us-east-1b", "us-east-1c"
	keyID, secretKey        = "DUMMYKEYID", "the-dummy-secret-key"
	userData                = "#cloud-config\nusers: [the-secret-in-the-user-data]\n"
)

type object = map[string]any

var (
	cluster *testcluster.Cluster
	keys    = map[string][]byte{"aws_access_key_id": []byte(keyID), "aws_secret_access_key": []byte(secretKey + "\n")}

	motoOnce sync.Once
	// moto serves one request at a time, since its state has no locks.
	moto http.Handler
)

func TestMain(m *testing.M) { testcluster.Main(m, &cluster, testcluster.Options{}) }

func startMoto(t *testing.T) {
	program := testcluster.Program(t, "moto_server")
	motoOnce.Do(func() {
		server, err := cluster.Run("moto", "env", "-i", "AWS_EC2_METADATA_DISABLED=true", "MOTO_EC2_LOAD_DEFAULT_AMIS=false", program, "-H", "127.0.0.1", "-p", "0")
		must(t, err)
		var address []byte
		testcluster.Eventually(t, "moto listens", func() error {
			text, err := os.ReadFile(server.Log())
			if address = regexp.MustCompile(`127\.0\.0\.1:[1-9]\d*`).Find(text); address == nil {
				return errors.Join(err, fmt.Errorf("its log says %q", text))
			}
			return nil
		})
		var one sync.Mutex
		forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: string(address)})
		forward.Transport = cloud.Loopback.Client(nil).Transport
		moto = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			one.Lock()
			defer one.Unlock()
			forward.ServeHTTP(w, r)
		})
	})
	if moto == nil {
		t.Fatal("moto did not start")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a VPC in moto, with a subnet, a security group and an image that all have its name, and a proxy of its own.
type site struct {
	*testing.T
	*proxy
	name, vpc, subnet, group, image string
	// owner goes past the proxy, as a person at the console does.
	owner    *ec2.Client
	provider *aws.Provider
	clock    *clocktesting.FakeClock
}

func newSite(t *testing.T) *site {
	startMoto(t)
	direct := httptest.NewServer(moto)
	t.Cleanup(direct.Close)
	s := &site{T: t, proxy: newProxy(t), name: "site-" + utilrand.String(6), clock: clocktesting.NewFakeClock(time.Now())}
	s.owner = ec2.New(ec2.Options{
		Region: region, BaseEndpoint: &direct.URL, HTTPClient: cloud.Loopback.Client(nil), Credentials: credentials.NewStaticCredentialsProvider(keyID, secretKey, ""),
	})
	vpc, err := s.owner.CreateVpc(t.Context(), &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})
	must(t, err)
	s.vpc = *vpc.Vpc.VpcId
	s.subnet, s.group, s.image = s.addSubnet(s.name, zone), s.addGroup(s.name), s.addImage(s.name)
	s.provider = s.open(cloud.Credentials{Data: keys, Region: region}, nil)
	return s
}

func named(kind types.ResourceType, name string, more ...types.Tag) []types.TagSpecification {
	return []types.TagSpecification{{ResourceType: kind, Tags: append(more, types.Tag{Key: new("Name"), Value: &name})}}
}

func (s *site) addSubnet(name, zone string) string {
	all, err := s.owner.DescribeSubnets(s.Context(), &ec2.DescribeSubnetsInput{Filters: []types.Filter{{Name: new("vpc-id"), Values: []string{s.vpc}}}})
	must(s.T, err)
	made, err := s.owner.CreateSubnet(s.Context(), &ec2.CreateSubnetInput{
		VpcId: &s.vpc, AvailabilityZone: &zone, CidrBlock: new(fmt.Sprintf("10.0.%d.0/24", len(all.Subnets))), TagSpecifications: named(types.ResourceTypeSubnet, name),
	})
	must(s.T, err)
	return *made.Subnet.SubnetId
}

func (s *site) addGroup(name string) string {
	made, err := s.owner.CreateSecurityGroup(s.Context(), &ec2.CreateSecurityGroupInput{
		VpcId: &s.vpc, GroupName: &name, Description: &name, TagSpecifications: named(types.ResourceTypeSecurityGroup, name),
	})
	must(s.T, err)
	return *made.GroupId
}

func (s *site) addImage(name string) string {
	made, err := s.owner.RegisterImage(s.Context(), &ec2.RegisterImageInput{Name: &name})
	must(s.T, err)
	return *made.ImageId
}

func (s *site) connection(environment map[string]string) cloud.Connection {
	return cloud.Connection{Reach: cloud.Loopback, Endpoint: s.url, Getenv: func(name string) string { return environment[name] }}
}

func (s *site) open(credentials cloud.Credentials, environment map[string]string) *aws.Provider {
	s.Helper()
	provider, err := aws.New(credentials, s.connection(environment), s.clock)
	must(s.T, err)
	return provider
}

func byName(name string) object {
	return object{"filters": []object{{"name": "tag:Name", "values": []string{name}}}}
}

// machine is one that is not stored, with some fields of its spec replaced.
func (s *site) machine(replaced object) *machinev1.Machine {
	spec := object{
		"apiVersion": "machine.openshift.io/v1beta1", "kind": "AWSMachineProviderConfig", "instanceType": "m5.large", "ami": object{"id": s.image},
		"placement": object{"region": region, "availabilityZone": zone}, "subnet": byName(s.name), "securityGroups": []object{byName(s.name)},
	}
	maps.Copy(spec, replaced)
	raw, err := json.Marshal(spec)
	must(s.T, err)
	machine := &machinev1.Machine{ObjectMeta: metav1.ObjectMeta{
		Namespace: s.name, Name: "m-" + utilrand.String(6), UID: uuid.NewUUID(), Labels: map[string]string{machinev1.MachineClusterIDLabel: "test"},
	}}
	machine.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: raw}
	return machine
}

func (s *site) create(machine *machinev1.Machine, userData string) (cloud.Operation, error) {
	return s.provider.Create(s.Context(), machine, cloud.Launch{UserData: []byte(userData)})
}

func (s *site) launch(machine *machinev1.Machine) *cloud.Instance {
	s.Helper()
	operation, err := s.create(machine, userData)
	must(s.T, err)
	must(s.T, s.provider.Outcome(s.Context(), operation))
	found, err := s.provider.Find(s.Context(), machine)
	if err != nil || len(found) != 1 {
		s.Fatalf("found %v, %v", found, err)
	}
	return &found[0]
}

// instances lists all that were ever launched from the site's image, with their states.
func (s *site) instances() (all []types.Instance) {
	s.Helper()
	answer, err := s.owner.DescribeInstances(s.Context(), &ec2.DescribeInstancesInput{Filters: []types.Filter{{Name: new("image-id"), Values: []string{s.image}}}})
	must(s.T, err)
	for _, reservation := range answer.Reservations {
		all = append(all, reservation.Instances...)
	}
	return all
}

func (s *site) hasStates(want string) {
	s.Helper()
	var states []types.InstanceStateName
	for _, instance := range s.instances() {
		states = append(states, instance.State.Name)
	}
	if got := fmt.Sprint(states); got != want {
		s.Fatalf("the instances are %s, want %s", got, want)
	}
}

func (s *site) addVolume(name, zone string, tags ...types.Tag) string {
	made, err := s.owner.CreateVolume(s.Context(), &ec2.CreateVolumeInput{AvailabilityZone: &zone, Size: sdk.Int32(7), TagSpecifications: named(types.ResourceTypeVolume, name, tags...)})
	must(s.T, err)
	return *made.VolumeId
}

// addProfile calls IAM by hand, for which nodetend links no client. A profile that exists stays as it is.
func (s *site) addProfile(name string) {
	r := httptest.NewRequestWithContext(s.Context(), http.MethodPost, "/", strings.NewReader("Action=CreateInstanceProfile&Version=2010-05-08&InstanceProfileName="+name))
	r.Host = "127.0.0.1"
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+keyID+"/20260101/"+region+"/iam/aws4_request")
	answer := httptest.NewRecorder()
	if moto.ServeHTTP(answer, r); answer.Code != http.StatusOK && answer.Code != http.StatusConflict {
		s.Fatalf("IAM answered %d: %s", answer.Code, answer.Body)
	}
}
